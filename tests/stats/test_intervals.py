import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=4000)


@pytest.mark.parametrize("prob", [0.5, 0.8, 0.94, 0.99])
@pytest.mark.parametrize(
    ("draws", "modes"),
    [
        (NORMAL, 1),
        (np.exp(3 * NORMAL), 1),
        (RNG.standard_cauchy(4000), 1),
        (RNG.uniform(size=4000), 1),
        (RNG.poisson(1e5, 4000), 1),
        (NORMAL + RNG.choice([0, 50, 1e6], 4000), 3),
        (RNG.beta(0.3, 0.3, 4000), 2),
    ],
)
def test_a_region_holds_its_share_in_a_piece_for_each_mode(draws, modes, prob):
    low, high = pm.hdi(draws, prob, multimodal=True).T
    share = ((low <= draws[:, None]) & (draws[:, None] <= high)).any(axis=1).mean()
    assert prob - 0.001 <= share <= prob + 0.01
    assert len(low) == modes or (prob == 0.99 and len(low) <= modes + 2)


def test_regions_of_whole_numbers_and_of_too_many_modes():
    draws = RNG.choice([0, 1, 2, 5, 8, 9], 4000, p=[0.3, 0.2, 0.02, 0.01, 0.27, 0.2])
    assert_array_equal(pm.hdi(draws, 0.9, multimodal=True), [[0, 1], [8, 9]])
    draws = NORMAL + RNG.choice([0, 50, 1e3], 4000)
    low, high = pm.hdi(draws, 0.9, multimodal=True, max_modes=2).T
    assert len(low) == 2
    assert_allclose(np.sum((low <= draws[:, None]) & (draws[:, None] <= high)), 3600, atol=10)


@pytest.mark.parametrize(("mean", "sd"), [(4e-4, 1.2e-2), (4.5e-4, 1.4e-3), (3e-9, 2e-8)])
def test_a_summary_keeps_two_digits_of_small_numbers(mean, sd):
    draws = stats.zscore(NORMAL, ddof=1) * sd + mean
    row = pm.summary(draws, stat_funcs=[np.var]).loc["x"]
    assert_allclose(row[["mean", "sd", "var"]], [mean, sd, sd**2], rtol=0.05)
    assert row["mcse_mean"] > 0


def test_statistics_of_a_trace_entry_are_of_its_elements():
    draws = RNG.normal([[0, 5, 10], [15, 20, 25]], 1, (2000, 2, 3))
    assert_allclose(pm.summary(draws)["mean"], np.arange(0, 30, 5), atol=0.1)
    assert_allclose(pm.hdi(draws).mean(axis=-1), draws.mean(axis=0), atol=0.2)
    assert_allclose(pm.ess(draws[:, 0]), [2000] * 3, rtol=0.25)
    assert_allclose(pm.autocorr(draws[:, 0])[:2], [[1] * 3, [0] * 3], atol=0.1)
    assert pm.geweke(draws[:, 0]).shape == (3, 20, 2)


def test_r2_pairs_predictions_by_label():
    y = pd.Series([1.0, 4, 2, 8], list("abcd"))
    assert pm.r2_score(y, y.sort_values()).r2 == 1
    stacked = xr.DataArray(np.c_[y, y][::-1], {"row": list("dcba")}, ("row", "sample"))
    assert pm.r2_score(y, stacked).r2 == 1
