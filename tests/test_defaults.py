"""What a spec with no further keys must neither miss nor refuse."""

import numpy as np
import pandas as pd
import pytest
from support import independent

import reportgen


def shop_drift(earlier, later):
    samples = {
        "then": independent(len(earlier)).assign(shop=earlier),
        "now": independent(len(later)).assign(shop=later),
    }
    spec = {"comparisons": [{"compare": "drift", "from": "then", "to": "now"}], "shapley": {"budget": 500}}
    report = reportgen.build(spec, data=samples["then"], samples=samples, models={"m": lambda rows: rows["a"]})
    return next(psi.value for psi in report.comparisons[0].psi if psi.feature == "shop")


@pytest.mark.parametrize("later_rows", [2_000, 6_000])
@pytest.mark.parametrize("tilt", [0, 0.6])
def test_drift_measures_a_shift_among_rare_levels_that_both_samples_have(tilt, later_rows):
    random, shops = np.random.default_rng(0), ["large", *(f"s{shop}" for shop in range(300))]
    p = np.append(0.6, 0.4 / 300 * (1 + tilt * np.tile([1, -1], 150)))
    q = np.append(0.6, p[:0:-1])
    psi = shop_drift(random.choice(shops, 2_000, p=p), random.choice(shops, later_rows, p=q))
    assert psi == pytest.approx(((q - p) * np.log(q / p)).sum(), rel=0.25, abs=0.01)


def test_a_build_names_the_ids_that_its_csv_files_change(tmp_path):
    data = independent(20).assign(key=["-M0", *map(str, range(19))])
    spec = {"data": {"id": "key"}, "instances": [{"row": 0}], "comparisons": []}
    report = reportgen.build(spec, data=data, models={"m": lambda rows: rows["a"]})
    with pytest.warns(UserWarning, match="-M0"):
        report.save(tmp_path, formats=["json"])
    assert set(pd.read_csv(tmp_path / "contributions.csv")["instance"]) == {"'-M0"}
