"""Which observations `compare` sets side by side."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

RNG = np.random.default_rng(0)
Y, MU = RNG.normal(size=12), RNG.normal(0, 0.1, (2, 300))
SHUFFLE = RNG.permutation(12)
NAMES = np.array(list("abcdefghijkl"))


def fit(observe, **coords):
    with pm.Model(coords=coords) as model:
        observe(pm.Normal("mu"))
    return pm.Trace({"mu": MU, "y_missing": np.zeros((2, 300, 1))}, model=model)


def normal(y, name="y", **options):
    return lambda mu: pm.Normal(name, mu, 1, observed=y, **options)


def both(*observers):
    return lambda mu: [observe(mu) for observe in observers]


def coins(order, **coords):
    x, y = np.linspace(-9, 9, 12)[order], (Y > 0)[order]
    dims = "row" if coords else None
    return fit(lambda mu: pm.Bernoulli("y", logit_p=(1 + mu) * x, observed=y, dims=dims), **coords)


GRID = Y.reshape(3, 4).round()
WITH_GAP = np.append(Y.round(), np.nan)
SAME = {
    "variables in another order": lambda: (
        fit(both(normal(Y[:6], "u"), normal(Y[6:], "v"))),
        fit(both(normal(Y[6:], "v"), normal(Y[:6], "u"))),
    ),
    "other names": lambda: (
        fit(both(normal(Y[:6].round(), "u"), normal(Y[6:].round(), "v"))),
        fit(both(normal(Y[6:].round(), "p"), normal(Y[:6].round(), "q"))),
    ),
    "split in two": lambda: (fit(normal(Y)), fit(both(normal(Y[::2], "u"), normal(Y[1::2], "v")))),
    "shuffled": lambda: (fit(normal(Y)), fit(normal(Y[SHUFFLE]))),
    "single precision": lambda: (fit(normal(Y)), fit(normal(Y.astype("f4")))),
    "by label": lambda: (coins(slice(None), row=NAMES), coins(SHUFFLE, row=NAMES[SHUFFLE])),
    "transposed": lambda: (
        fit(normal(GRID, dims=("i", "j")), i=NAMES[:3], j=NAMES[:4]),
        fit(normal(GRID.T, dims=("j", "i")), i=NAMES[:3], j=NAMES[:4]),
    ),
    "by label with a gap": lambda: (
        fit(normal(WITH_GAP, dims="row"), row=[*NAMES, "m"]),
        fit(normal(WITH_GAP[::-1], dims="row"), row=["m", *NAMES[::-1]]),
    ),
}
FORMS = {
    "trace": lambda trace: trace,
    "exported": pm.to_inference_data,
    "scored": lambda trace: pickle.loads(pickle.dumps(pm.loo(trace).copy())),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", SAME)
def test_a_model_does_not_differ_from_itself_rearranged(case, form):
    table = pm.compare(dict(enumerate(map(FORMS[form], SAME[case]()))))
    assert_allclose(table[["d_loo", "dse"]], 0, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("first", "second"), [(Y, 2 * Y), (Y + 1e7, Y[::-1] / 2 + 1e7), (Y, np.append(Y[1:], 0))]
)
def test_other_data_are_refused(first, second, form):
    fits = {"a": fit(normal(first)), "b": fit(normal(second, "obs"))}
    with pytest.raises(ValueError, match="'a' and 'b' were fitted to different data"):
        pm.compare({name: FORMS[form](each) for name, each in fits.items()})


def test_equal_values_in_another_order_need_labels():
    with pytest.raises(ValueError, match="another order"):
        pm.compare({"a": coins(slice(None)), "b": coins(SHUFFLE)})


@pytest.mark.parametrize("form", FORMS)
def test_series_are_scored_at_the_times_that_all_models_score(form):
    y = 50 * Y
    with pm.Model() as lagged:
        pm.AR("y", pm.Normal("mu") * np.zeros(3), sigma=50, observed=y)
    fits = {
        "lagged": pm.Trace({"mu": MU}, model=lagged),
        "plain": fit(lambda mu: pm.Normal("y", 0 * mu, 40, observed=y)),
    }
    table = pm.compare({name: FORMS[form](each) for name, each in fits.items()})
    exact = [stats.norm.logpdf(y[3:], 0, sd).sum() for sd in (50, 40)]
    assert_allclose(table.loc[["lagged", "plain"], "loo"], exact)
    assert pm.loo(fits["lagged"]).n_data_points == 9


def test_a_density_of_one_is_scored():
    y = stats.norm.cdf(Y)
    uniform = fit(lambda mu: pm.Uniform("y", 0 * mu, 1, observed=y))
    table = pm.compare({"u": uniform, "b": fit(lambda mu: pm.Beta("y", 2 + 0 * mu, 2, observed=y))})
    assert_allclose(table.loc["b", "loo"], stats.beta.logpdf(y, 2, 2).sum())
