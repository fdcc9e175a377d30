import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from reportgen.methods.association import separation
from reportgen.stats.metrics import auc


def test_auc_matches_scikit_learn_with_ties_and_weights():
    random = np.random.default_rng(0)
    positive, weights = random.random(300) < 0.3, random.lognormal(size=300)
    scores = (positive + random.normal(size=300)).round()
    assert auc(positive, scores, weights).value == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights))


@pytest.mark.parametrize("skew", [0, 1])
@pytest.mark.slow
def test_its_interval_covers(skew):
    random, positive = np.random.default_rng(0), np.arange(500) < 150
    truth = stats.norm.cdf(1 / np.sqrt(2))
    areas = (auc(positive, positive + random.normal(size=500), random.lognormal(0, skew, 500)) for _ in range(500))
    covered = [low <= truth <= high for low, high in (area.interval() for area in areas)]
    assert 0.92 <= np.mean(covered) <= 0.99


def test_proxies_are_told_from_noise_and_from_ids():
    random, in_group = np.random.default_rng(0), np.arange(3000) < 1000
    rows = pd.DataFrame(
        {
            "shifted": in_group + random.normal(size=3000),
            "wider": np.where(in_group, 3, 1) * random.normal(size=3000),
            "district": (random.integers(0, 100, 3000) + 50 * in_group).astype(str),
            "noise": random.normal(size=3000),
            "serial": np.arange(3000).astype(str),
        }
    )
    kinds = {name: "categorical" if name in ("district", "serial") else "numeric" for name in rows}
    result = separation(rows, kinds, in_group, None, 0)
    scores = {name: estimate.value for name, estimate in result.alone.items()}
    best_possible = {"shifted": 0.760, "wider": 0.795, "district": 0.875, "noise": 0.5, "serial": 0.5}
    assert scores == pytest.approx(best_possible, abs=0.04)
    assert result.together.value > 0.9
    assert separation(rows[["noise", "serial"]], kinds, in_group, None, 0).together.covers(0.5)
