import numpy as np
import pandas as pd
import pytest

import ppl as pm


@pytest.mark.parametrize(("scale", "factor"), [("log", 1), ("deviance", -2)])
def test_scores_errors_and_fit_in_sample(scale, factor):
    table = pd.DataFrame(
        {
            "rank": [1, 0],
            "waic": factor * np.array([-30, -20]),
            "p_waic": [2, 3],
            "se": [4, 5],
            "dse": [1.5, 0],
            "waic_scale": scale,
        },
        index=["$worse$", "_best"],
    )
    ax = pm.compareplot(table)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["_best", "$worse$"]
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    errors, differences = (np.array(bars.get_segments())[..., 0] for bars in ax.collections)
    best, worse = -20 * factor, -30 * factor
    np.testing.assert_allclose(errors, [[best - 5, best + 5], [worse - 4, worse + 4]])
    np.testing.assert_allclose(differences, [[worse - 1.5, worse + 1.5]])
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), [-17 * factor, -28 * factor])


def test_it_draws_what_compare_returns(rng):
    import xarray as xr

    def fit(mean):
        draws = rng.normal(mean, 0.01, (2, 200, 10))
        groups = {"posterior": draws, "log_likelihood": draws}
        dims = ["chain", "draw", "row"]
        return xr.DataTree.from_dict({k: xr.Dataset({"y": (dims, v)}) for k, v in groups.items()})

    ax = pm.plot_compare(pm.compare({"bad": fit(-2), "good": fit(-1)}, ic="waic"))
    np.testing.assert_allclose(ax.containers[0][0].get_xdata(), [-10, -20], atol=0.05)


def test_another_table_is_refused():
    with pytest.raises(ValueError, match="compare returns"):
        pm.plot_compare(pd.DataFrame({"mean": [1]}))
