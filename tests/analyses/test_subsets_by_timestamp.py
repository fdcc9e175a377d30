import numpy as np
import pytest
from support import build, independent

pytestmark = pytest.mark.usefixtures("brief_importance")


@pytest.mark.parametrize("step", [1, 0.25])
def test_close_epoch_timestamps_make_three_groups_that_hold_every_row(step):
    data = independent(120).assign(stamp=1_700_000_000 + step * np.arange(120))
    comparisons = [{"compare": "subsets", "by": "stamp", "features": ["a"]}]
    curves = build(data, comparisons=comparisons).results.comparisons[0].curves
    assert [curve.rows for curve in curves] == [40, 40, 40]
    ends = [float(end) - 1_700_000_000 for curve in curves for end in curve.label.split(" to ")]
    assert ends == pytest.approx([step * row for row in (0, 39, 40, 79, 80, 119)], abs=step / 2)
