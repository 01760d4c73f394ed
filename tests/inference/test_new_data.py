"""Predictions after the data or labels have changed. Draws are set by hand, so values are exact."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

N, TINY = 600, 1e-9
X = np.array([1.0, 2.0, 3.0, 4.0])
FARMS = {"elm": 10.0, "ash": 20.0, "oak": 30.0}


def trace_at(model, **point):
    values = {name: np.broadcast_to(x, (1, N, *np.shape(x))) for name, x in point.items()}
    return pm.Trace(values, model=model)


def predict(trace, name="y", **options):
    return pm.sample_posterior_predictive(trace, random_seed=1, **options)[name]


def assert_normal(values, mean, sd):
    assert stats.kstest(np.ravel((values - mean) / sd), stats.norm.cdf).pvalue > 1e-3


def farms(labels=tuple(FARMS), centred=True):
    with pm.Model(coords={"farm": labels}) as model:
        mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
        if centred:
            level = pm.Normal("level", mu, tau, dims="farm")
        else:
            level = pm.Deterministic("level", mu + tau * pm.Normal("z", dims="farm"), dims="farm")
        pm.Normal("y", level[pm.Data("farm_of", [0, 1, 2], dims="row")], TINY, observed=X[:3])
    level = np.array([*FARMS.values()])
    more = {} if centred else {"z": (level + 50) / 2}
    return model, trace_at(model, mu=-50.0, tau=2.0, level=level, **more)


def saved(trace, path):
    pm.save_trace(trace, path / "fit.zarr")
    return pm.load_trace(path / "fit.zarr")


HOLDERS = {
    "trace": lambda trace, path: trace,
    "slice": lambda trace, path: trace[100:],
    "pickle": lambda trace, path: pickle.loads(pickle.dumps(trace)),
    "store": saved,
    "dataset": lambda trace, path: trace.posterior,
    "exported": lambda trace, path: pm.to_inference_data(trace, log_likelihood=False),
}
holders = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)


@holders
@pytest.mark.parametrize("centred", [True, False])
def test_groups_are_matched_by_label_and_unseen_ones_are_new(hold, centred, tmp_path):
    model, trace = farms(centred=centred)
    held = hold(trace, tmp_path)
    for labels in (["oak", "elm", "ash"], ["ash"], ["fir", "oak", "yew", "elm"], list("pqr")):
        with model:
            pm.set_data({"farm_of": range(len(labels))}, coords={"farm": labels})
            y = predict(held)
        for column, label in zip(y.T, labels, strict=True):
            if label in FARMS:
                assert_allclose(column, FARMS[label])
            else:
                assert_normal(column, -50, 2)


@pytest.mark.parametrize(
    "labels",
    [range(3), [7, 8, 9], pd.date_range("2020", periods=3), [(1, "a"), (1, "b"), (2, "a")]],
)
@holders
def test_labels_of_any_type_match_in_a_model_built_afresh(labels, hold, tmp_path):
    held = hold(farms(labels)[1], tmp_path)
    assert_allclose(predict(held, model=farms(list(labels)[::-1])[0])[0], [30, 20, 10])


def test_draws_that_were_sorted_renamed_or_cut():
    model, trace = farms()
    with model:
        assert_allclose(predict(trace.posterior.sortby("farm"))[0], [10, 20, 30])
        assert_allclose(predict(trace.posterior.assign_coords(farm=list("ABC")))[0], [10, 20, 30])
        with pytest.raises(ValueError, match=r"'level'.*no draws for 'ash'"):
            predict(trace.posterior.sel(farm=["elm", "oak"]))
        before = trace.log_likelihood["y"].values.copy()
        other = trace[:]
        other.posterior = other.posterior.sortby("farm")
        assert_allclose(other.log_likelihood["y"], before)


def test_transposed_draws_are_matched_by_dimension():
    with pm.Model(coords={"a": list("xy"), "b": list("uv")}) as model:
        pm.Normal("y", pm.Normal("m", dims=("a", "b")), TINY, observed=np.eye(2))
        trace = trace_at(model, m=X.reshape(2, 2))
        assert_allclose(predict(trace.posterior.transpose("b", ...))[0].ravel(), X)


def test_groups_that_set_data_merely_numbers_are_not_guessed():
    with pm.Model(coords={"farm": list(FARMS)}) as model:
        level = pm.Normal("level", dims="farm") + pm.Data("soil", X[:3], dims="farm")
        pm.Normal("y", level[pm.Data("farm_of", [0, 1, 2, 2, 1])], TINY, observed=np.ones(5))
        trace = trace_at(model, level=X[:3])
        pm.set_data({"soil": X})
        with pytest.raises(ValueError, match=r"'level'.*no labels tell"):
            predict(trace)
        assert_normal(predict(trace, "level", var_names=["level"]), 0, 1)


def test_a_predictor_of_the_groups_moves_with_them():
    with pm.Model(coords={"farm": list(FARMS)}) as model:
        mean = pm.Normal("b") * pm.Data("soil", X[:3], dims="farm")
        level = pm.Normal("level", mean, 1, dims="farm")
        pm.Normal("y", level[pm.Data("farm_of", [0, 1, 2, 2])], TINY, observed=X)
        trace = trace_at(model, b=5.0, level=[10.0, 20, 30])
        pm.set_data({"soil": [3, 9, 1]}, coords={"farm": ["oak", "fir", "elm"]})
        y = predict(trace)
        assert_allclose(y[0, [0, 2]], [30, 10])
        assert_normal(y[:, 1], 45, 1)
        pm.set_data({"soil": [3, 9, 7]})
        with pytest.raises(ValueError, match="'level' belong to the values of 'soil'"):
            predict(trace)


def test_nested_groups_keep_their_draws_beside_new_ones():
    with pm.Model(coords={"region": ["n", "s"], "farm": list(FARMS)}) as model:
        region = pm.Normal("region_mean", 100, 3, dims="region")
        mean = region[pm.Data("region_of", [0, 0, 1], dims="farm")]
        level = pm.Normal("level", mean, 4, dims="farm")
        pm.Normal("y", level[pm.Data("farm_of", [0, 1, 2, 2])], TINY, observed=X)
        trace = trace_at(model, region_mean=[15.0, 28.0], level=[10.0, 20, 30])
        labels = {"region": ["w", "s"], "farm": ["oak", "fir", "yew"]}
        pm.set_data({"region_of": [1, 1, 0]}, coords=labels)
        y = predict(trace)
    assert_allclose(y[:, 0], 30)
    assert_normal(y[:, 1], 28, 4)
    assert_normal(y[:, 2], 100, 5)


@pytest.mark.parametrize(
    ("use", "labels", "message"),
    [
        (lambda z: z.cumsum(), ["ash", "oak"], "accumulated"),
        (lambda z: z - z.mean(), ["elm", "ash"], "pooled"),
        (lambda z: z[np.array([0, 0, 2])], ["oak", "ash", "elm"], "constant"),
        (lambda z: z * X[:3], ["oak", "ash", "elm"], "constant"),
    ],
)
def test_labels_cannot_move_what_the_model_uses_by_position(use, labels, message):
    with pm.Model(coords={"farm": list(FARMS)}) as model:
        pm.Deterministic("d", use(pm.Normal("z", dims="farm")) * pm.Data("k", 1.0))
        trace = trace_at(model, z=X[:3])
        pm.set_data({}, coords={"farm": labels})
        with pytest.raises(ValueError, match=f"'farm'.*'z'.*{message}"):
            predict(trace, "d", var_names=["d"])


def test_summed_steps_go_on_into_new_times():
    with pm.Model(coords={"year": [2001, 2002]}) as model:
        walk = pm.Normal("step", dims="year").cumsum() * pm.Data("k", 1.0)
        pm.Normal("y", walk, TINY, observed=[1, 2], dims="year")
        trace = trace_at(model, step=[5.0, 6.0])
        pm.set_data({}, coords={"year": range(2001, 2005)})
        y = predict(trace)
    assert_allclose(y[0, :2], [5, 11])
    assert_normal(y[:, 3], 11, np.sqrt(2))


SERIES = {
    "walk": (lambda **k: pm.GaussianRandomWalk("s", mu=1, sigma=2, **k), [7, 8], [2, 8**0.5]),
    "AR1": (lambda **k: pm.AR1("s", 0.5, 1, **k), [3, 1.5], [1, 1.25**0.5]),
    "AR": (lambda **k: pm.AR("s", [1, 0.5, 0.2], 1, constant=True, **k), [5, 4.7], [1, 1.25**0.5]),
}


@pytest.mark.parametrize(("series", "means", "sds"), SERIES.values(), ids=SERIES)
def test_a_latent_series_goes_on_into_later_times(series, means, sds):
    with pm.Model(coords={"time": [2001, 2002, 2003]}) as model:
        pm.Normal("y", series(dims="time") * pm.Data("k", 1.0), TINY, observed=X[:3], dims="time")
        trace = trace_at(model, s=[9.0, 5.0, 6.0])
        pm.set_data({}, coords={"time": [2002, 2003, 2004, 2005]})
        y = predict(trace)
        assert_allclose(y[0, :2], [5, 6])
        assert_normal(y[:, 2], means[0], sds[0])
        assert_normal(y[:, 3], means[1], sds[1])
        pm.set_data({}, coords={"time": [2004, 2005]})
        with pytest.raises(ValueError, match="'s' is a series"):
            predict(trace)


LATENTS = {
    "centred": lambda b, x: pm.Normal("latent", b * x, 0.5),
    "by dims": lambda b, x: b * x + 0.5 * pm.Normal("latent", dims="row"),
    "by shape": lambda b, x: b * x + 0.5 * pm.Normal("latent", shape=x.shape[0]),
}


@holders
@pytest.mark.parametrize("latent", LATENTS.values(), ids=LATENTS)
def test_new_rows_have_new_latent_values(latent, hold, tmp_path):
    with pm.Model() as model:
        pm.Normal("y", latent(pm.Normal("b"), pm.Data("x", X, dims="row")), TINY, observed=X)
        held = hold(trace_at(model, b=2.0, latent=50 * X), tmp_path)
        assert predict(held).std(axis=0).max() < 1e-6
        for x in (-X, np.arange(2.0), np.arange(7.0)):
            pm.set_data({"x": x})
            assert_normal(predict(held), 2 * x, 0.5)


def test_latent_values_stay_with_the_constants_that_they_were_fitted_to():
    def build(x):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("latent", pm.Normal("b") * x, 0.5), TINY, observed=0 * x)
        return model

    trace = trace_at(build(X), b=2.0, latent=50 * X)
    assert_allclose(predict(trace, model=build(X))[0], 50 * X)
    for x in (-X, X[:2]):
        assert_normal(predict(trace, model=build(x)), 2 * x, 0.5)


def test_a_loaded_trace_is_not_scored_on_other_predictors(tmp_path):
    def build(x):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("b") * x, 1, observed=X)
        return model

    pm.save_trace(trace_at(build(X), b=2.0), tmp_path / "fit.zarr")
    same, other = (pm.load_trace(tmp_path / "fit.zarr", build(x)) for x in (X, -X))
    assert_allclose(same.log_likelihood["y"][0, 0], stats.norm.logpdf(X))
    with pytest.raises(ValueError, match="other arrays"):
        pm.loo(other)


def test_a_table_of_effects_is_indexed_by_its_new_labels():
    with pm.Model(coords={"farm": ["elm", "ash"], "year": [2001, 2002]}) as model:
        effect = pm.Normal("m", dims=("farm", "year"))
        pm.Normal("y", effect[pm.Data("i", [0, 1]), pm.Data("j", [0, 1])], TINY, observed=[1, 2])
        trace = trace_at(model, m=10 * X.reshape(2, 2))
        pm.set_data(
            {"i": [0, 0], "j": [0, 2]}, coords={"farm": ["ash"], "year": [2002, 2001, 2003]}
        )
        y = predict(trace)
    assert_allclose(y[:, 0], 40)
    assert_normal(y[:, 1], 0, 1)


def test_two_dimensions_change_at_once_without_any_data():
    with pm.Model(coords={"farm": ["elm", "ash"], "year": [2001, 2002]}) as model:
        pm.Normal("y", pm.Normal("m", dims=("farm", "year")), TINY, observed=np.eye(2))
        trace = trace_at(model, m=10 * X.reshape(2, 2))
        pm.set_data({}, coords={"farm": ["ash"], "year": [2002, 2003, 2001]})
        y = predict(trace)
    assert_allclose(y[0, 0, [0, 2]], [40, 30])
    assert_normal(y[:, 0, 1], 0, 1)


def test_latent_values_follow_a_shared_array_too():
    from ppl.compat.theano import shared

    x = shared(X)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("latent", pm.Normal("b") * x, 0.5), TINY, observed=X)
        trace = pickle.loads(pickle.dumps(trace_at(model, b=2.0, latent=50 * X)))
        x.set_value(-X)
        assert_normal(predict(trace), -2 * X, 0.5)


def test_rows_that_may_be_the_same_units_are_kept_by_label_or_refused():
    for options in ({"dims": "patient"}, {"shape": 4}):
        with pm.Model(coords={"patient": list("abcd")}) as model:
            mean = pm.Data("dose", X) + pm.Normal("own", **options)
            pm.Normal("y", mean, TINY, observed=X)
            trace = trace_at(model, own=10 * X)
            pm.set_data({"dose": -X})
            if "dims" in options:
                assert_allclose(predict(trace)[0], 9 * X)
            else:
                with pytest.raises(ValueError, match=r"'own'.*'dose'"):
                    predict(trace)


@pytest.mark.parametrize("rows", [2, 5])
def test_parameters_whose_priors_are_scaled_by_the_data_keep_their_draws(rows):
    with pm.Model() as model:
        x = pm.Data("x", X.reshape(2, 2), dims=("row", "column"))
        a = pm.Normal("a", x.mean(), pm.Data("width", 5.0))
        b = pm.Normal("b", 0, pm.HalfNormal("s") / x.std(axis=0), dims="column")
        pm.Normal("y", a + x @ b, TINY, observed=[1, 2], dims="row")
        trace = trace_at(model, a=1.0, s=1.0, b=[2.0, 3.0])
        new = np.arange(2.0 * rows).reshape(rows, 2) ** 2
        pm.set_data({"x": new, "width": 9.0})
        assert_allclose(predict(trace)[0], 1 + new @ [2, 3])


@pytest.mark.parametrize("reparameterize", [True, False])
@pytest.mark.parametrize("new", [X[::-1], X[:3] + 0.5])
def test_a_gaussian_process_is_not_moved_to_other_inputs(reparameterize, new):
    with pm.Model() as model:
        gp = pm.gp.Latent(cov_func=pm.gp.cov.Exponential(1, 1.0))
        f = gp.prior("f", pm.Data("site", X[:, None]), reparameterize)
        pm.Normal("y", f * pm.Data("gain", 1.0), TINY, observed=X)
        trace = trace_at(model, **{"f_rotated_" if reparameterize else "f": X})
        before = predict(trace)
        pm.set_data({"gain": 2.0})
        assert_allclose(predict(trace), 2 * before)
        pm.set_data({"site": new[:, None]})
        with pytest.raises(ValueError, match=r"'site'.*gp.conditional"):
            predict(trace)


@holders
def test_only_the_same_gap_keeps_its_draws(hold, tmp_path):
    with pm.Model() as model:
        x = pm.Normal("x", 5, 2, observed=pm.Data("held", [1, np.nan, 3, np.nan]))
        pm.Normal("y", x, TINY, observed=X)
        held = hold(trace_at(model, x_missing=[70.0, 80.0]), tmp_path)
        assert_allclose(predict(held, keep_observed="x")[0], [1, 70, 3, 80])
        pm.set_data({"held": [np.nan, 2, 3, np.nan]})
        y = predict(held, keep_observed="x")
        assert_normal(y[:, 0], 5, 2)
        if not hasattr(held, "data_vars"):  # a Dataset knows that the data changed, but not how
            assert_allclose(y[:, 3], 80)
        pm.set_data({"held": [6, np.nan, 7, np.nan]})
        assert_normal(predict(held, keep_observed="x")[:, [1, 3]], 5, 2)
        with pytest.raises(ValueError, match=r"'x' has new data.*keep_observed"):
            predict(held)
        assert_normal(predict(held, keep_observed=[]), 5, 2)


@holders
def test_a_fitted_parameter_is_never_drawn_from_its_prior(hold, tmp_path):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, pm.HalfNormal("noise"), observed=X)
        held = hold(trace_at(model, mu=40.0), tmp_path)
        with pytest.raises(ValueError, match="'noise'"):
            predict(held)
        pm.Deterministic("later", pm.Normal("added", mu, 3))
        assert_normal(predict(held, "later", var_names=["later"]), 40, 3)


def test_a_recorded_deterministic_stands_in_only_for_its_own_data():
    with pm.Model() as model:
        pm.Normal("y", pm.Deterministic("mu", pm.Normal("b") * pm.Data("x", X)), TINY, observed=X)
        trace = trace_at(model, mu=3 * X)
        assert_allclose(predict(trace)[0], 3 * X)
        pm.set_data({"x": -X})
        with pytest.raises(ValueError, match="'b' was fitted but not recorded"):
            predict(trace)


def test_a_model_for_prediction_may_have_new_parents():
    _, trace = farms()
    with pm.Model():
        pm.Normal("y", pm.Normal("unseen", pm.Flat("mu"), 3), TINY, observed=0.0)
        assert_normal(predict(trace), -50, 3)
        assert_normal(predict(trace.posterior), -50, 3)


def test_a_trace_is_continued_only_on_its_own_data_and_labels():
    options = {"draws": 5, "tune": 5, "chains": 1, "compute_convergence_checks": False}
    with pm.Model(coords={"farm": ["elm", "ash"]}):
        pm.Normal("y", pm.Normal("level", dims="farm") * pm.Data("x", [1, 2]), observed=[1, 2])
        trace = pm.sample(**options)
        pm.set_data({"x": [2, 1]})
        with pytest.raises(ValueError, match="other values of 'x'"):
            pm.sample(trace=trace, **options)
        pm.set_data({"x": [1.0, 2.0]}, coords={"farm": ["ash", "elm"]})
        with pytest.raises(ValueError, match="other labels of 'farm'"):
            pm.sample(trace=trace, **options)
        pm.set_data({}, coords={"farm": ["elm", "ash"]})
        assert len(pm.sample(trace=trace, **options)) == 10


def test_draw_follows_a_resize():
    with pm.Model():
        x = pm.Normal("x", pm.Data("mean", X), TINY)
        pm.set_data({"mean": [7.0, 8.0]})
    own, twice, child = pm.draw([x, 2 * x, pm.Normal.dist(x, TINY)], 3)
    assert_allclose([own, twice / 2, child], np.tile([7, 8], (3, 3, 1)))


def constant_fit(level, data, labels="ab"):
    with pm.Model(coords={"unit": list(labels)}) as model:
        pm.Normal("y", pm.Flat("mu", dims="unit"), TINY, observed=data, dims="unit")
    return trace_at(model, mu=level)


def test_weights_go_to_traces_by_name_and_predictions_by_label():
    traces = {"low": constant_fit([1, 2], [5, 6]), "high": constant_fit([20, 10], [6, 5], "ba")}
    weights = pd.Series({"high": 1.0, "low": 0.0})
    for given in (weights, weights.to_dict(), weights.to_frame("weight"), [0, 1]):
        assert_allclose(pm.sample_posterior_predictive_w(traces, 1, weights=given)["y"], [[10, 20]])
    with pytest.raises(ValueError, match="weights are labelled 'high', 'low'"):
        pm.sample_posterior_predictive_w(list(traces.values()), weights=weights)
    with pytest.raises(ValueError, match="'mid'"):
        pm.sample_posterior_predictive_w(traces, weights={"low": 1, "mid": 1})
    with pytest.raises(ValueError, match="different values of 'y'"):
        pm.sample_posterior_predictive_w([traces["low"], constant_fit([1, 2], np.log([5, 6]))])


@pytest.mark.parametrize("source", ["points", "pickled", "mode"])
def test_points_of_a_fit_keep_no_latent_values_of_other_rows(source):
    with pm.Model() as model:
        x = pm.Data("x", X)
        pm.Normal("y", pm.Normal("latent", x, 0.01, shape=x.shape[0]), 0.01, observed=X)
        points = [pm.find_MAP()] if source == "mode" else list(trace_at(model, latent=X).points())
        points = pickle.loads(pickle.dumps(points)) if source == "pickled" else points
        assert_allclose(predict(points)[0], X, atol=0.1)
        pm.set_data({"x": X + 100})
        assert_allclose(predict(points)[0], X + 100, atol=0.1)


def test_a_trace_is_not_continued_on_other_predictors():
    def sample(x, **options):
        with pm.Model():
            pm.Normal("y", pm.Normal("slope") * x, observed=X)
            return pm.sample(10, tune=10, chains=1, compute_convergence_checks=False, **options)

    trace = sample(X)
    assert len(sample(X.copy(), trace=trace)) == 20
    with pytest.raises(ValueError, match="other arrays"):
        sample(2 * X, trace=trace)


def line(mean, family=pm.Normal):
    family("y", mean, 1, observed=X)


DENSITIES = {
    "a level": lambda b, other: line(b * np.full(len(X), 1.0 + other)),
    "a factor": lambda b, other: line(b * X * (1 + other)),
    "swapped predictors": lambda b, other: line(b * X + X**2 if other else b * X**2 + X),
    "a further predictor": lambda b, other: line(b * X + X**2 if other else b * X),
    "a family": lambda b, other: line(b, pm.Laplace if other else pm.Normal),
    "a prior": lambda b, other: line(b + pm.HalfNormal("a", 1 + other)),
    "in a Potential": lambda b, other: pm.Potential("p", -((X - b * (X + other)) ** 2)),
    "in a scan": lambda b, other: line(pm.scan(lambda x, s: b * x + s / (2 + other), X, 0.0)),
}


@pytest.mark.parametrize("build", DENSITIES.values(), ids=DENSITIES)
def test_a_trace_is_continued_only_under_its_own_density(build):
    def sample(other, **options):
        with pm.Model():
            build(pm.Normal("b"), other)
            return pm.sample(5, tune=5, chains=1, compute_convergence_checks=False, **options)

    trace = pickle.loads(pickle.dumps(sample(False)))
    with pytest.raises(ValueError, match="cannot be continued"):
        sample(True, trace=trace)
    assert len(sample(False, trace=trace)) == 10


def test_a_saved_trace_knows_its_density(tmp_path):
    pytest.importorskip("zarr")
    with pm.Model():
        line(b := pm.Normal("b"))
        path = pm.save_trace(pm.sample(5, tune=5, chains=1), tmp_path / "fit")
        assert len(pm.sample(5, tune=5, trace=pm.load_trace(path))) == 10
        pm.Potential("penalty", -(b**2))
        with pytest.raises(ValueError, match=r"under Potentials with other.*'penalty'"):
            pm.sample(5, tune=5, trace=pm.load_trace(path))
