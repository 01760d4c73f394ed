import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm

norm = stats.norm.logpdf
SITES = ["a", "b", "c"]


def chain():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 1)
        s = pm.HalfNormal("s", 2)
        y = pm.Normal("y", pm.Deterministic("mu", 2 * x), s)
        pm.Normal("z", x + y, 1, observed=0.5)
    return model


def regression():
    with pm.Model(coords={"site": SITES}) as model:
        x = pm.Data("x", [1.0, 2.0, 3.0], dims="site")
        mu = pm.Deterministic("mu", pm.Normal("b") * (x - x.mean()), dims="site")
        pm.Normal("y", mu, 1, dims="site")
    return model


def prior(model, *names):
    return pm.sample_prior_predictive(2000, model, list(names), random_seed=1)


def test_do_cuts_the_term_and_leaves_the_original():
    model, point = chain(), {"x": 0.3, "s": 1.5, "y": -1.0}
    before = model.logp(point), repr(model)
    with model:  # the copy must not join the open model
        new = pm.do(model, {model.y: 4, "s": 0.1})
    assert [x.name for x in new.free_RVs] == ["x"] and new.x is not model.x
    assert new.logp(x=0.3) == pytest.approx(norm(0.3) + norm(0.5, 4.3))
    pm.set_data({"y": 2.5}, new)
    assert pickle.loads(pickle.dumps(new)).logp(x=0.3) == pytest.approx(norm(0.3) + norm(0.5, 2.8))
    assert (model.logp(point), repr(model)) == before
    with pytest.raises(TypeError, match="constant"):
        pm.set_data({"y": 1}, pm.do(model, {"y": 4}, make_interventions_shared=False))


def test_do_with_expressions_distributions_and_later_variables(caplog):
    model = chain()
    shifted = pm.do(model, {"x": model.x + 10})
    draws = prior(shifted, "x", "do_x", "mu")
    assert_allclose([draws["do_x"], draws["mu"] / 2], [draws["x"] + 10] * 2)
    assert "'do_x'" in caplog.text and abs(draws["x"].mean()) < 0.1

    draws = prior(pm.do(model, {"x": model.s**2}), "x", "s", "mu")
    assert_allclose(draws["mu"], 2 * draws["s"] ** 2)
    new = pm.do(model, {"y": pm.Gamma.dist(3, model.s), "x": 0})
    expected = stats.halfnorm.logpdf(2, 0, 2) + stats.gamma.logpdf(1, 3, scale=0.5) + norm(0.5, 1)
    assert new.logp_nojac(s=2.0, y=1.0) == pytest.approx(expected)
    assert pm.do(model, {"x": pm.math.ones_like(model.x)}).x.get_value() == 1


def test_do_on_a_deterministic_that_a_density_looks_behind():
    with pm.Model() as model:
        p = pm.Deterministic("p", pm.math.sigmoid(2 * pm.Normal("a")))
        pm.Bernoulli("y", p, observed=[1, 1, 0])
    assert pm.do(model, {p: 0.2}).logp(a=1.0) == pytest.approx(norm(1) + np.log(0.2**2 * 0.8))
    with model:
        pm.Potential("more", pm.Bernoulli.dist(p).logp([1, 0]))
    with pytest.raises(ValueError, match="log-density in 'more' is built from the formula of 'p'"):
        pm.do(model, {p: 0.2})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: {"w": 1}, "not a variable"),
        (lambda m: {chain().x: 1}, "belongs to another"),
        (lambda m: {"x": chain().s}, "belongs to another"),
        (lambda m: {"s_log__": 1}, "part of 's'"),
        (lambda m: {"x": [1, 2]}, r"'x'.*shape \(2,\)"),
        (lambda m: {"x": np.nan}, "'x'.*gaps"),
        (lambda m: {"x": "one"}, "'x'"),
        (lambda m: {"x": m.y}, "'x' needs 'y' needs 'mu' needs 'x'"),
        (lambda m: {"k": 0.5}, "'k'.*whole numbers"),
        (lambda m: {"k": m.x}, "'k'.*whole numbers"),
    ],
)
def test_bad_interventions_name_the_variable_and_the_cause(change, message):
    with chain() as model:
        pm.Poisson("k", 2)
    with pytest.raises((ValueError, TypeError), match=message):
        pm.do(model, change(model))


def test_pruning_keeps_what_the_data_depend_on():
    model = chain()
    assert list(pm.do(model, {"y": 1}, prune_vars=True).named_vars) == ["x", "y", "z"]
    with model:
        pm.Potential("p", -model.s)
    assert "s" in pm.do(model, {"y": 1}, prune_vars=True)


def test_each_model_has_its_own_data_and_coordinates():
    model = regression()
    new = pm.do(model, {"b": 2})
    pm.set_data({"x": [0.0, 4.0]}, new, coords={"site": ["d", "e"]})
    assert_allclose(prior(new, "mu", "y")["mu"][0], [-4, 4])
    assert model.coords["site"] == tuple(SITES) and prior(model, "y")["y"].shape == (2000, 3)

    # A model that has been resized, and an intervention that resizes one.
    assert_allclose(prior(pm.do(new, {"mu": [5, 9]}), "y")["y"].mean(0), [5, 9], atol=0.1)
    assert pm.observe(new, {"y": [1, 2]}).logp() == pytest.approx(norm([1, 2], [-4, 4]).sum())
    longer = pm.do(model, {"x": np.arange(5.0), "b": 1})
    assert_allclose(prior(longer, "mu")["mu"][0], np.arange(5) - 2)
    assert_allclose(pm.do(model, {"x": 7}).x.get_value(), [7, 7, 7])
    assert_allclose(prior(pm.do(model, {"x": model.x * 2, "b": 1}), "mu")["mu"][0], [-2, 0, 2])


def test_latent_rows_that_were_resized_can_be_observed_through_and_set():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2.0], dims="row")
        mu = pm.Deterministic("mu", 2 * pm.Normal("e", x, 1, dims="row"), dims="row")
        pm.Normal("y", mu + x, 1, observed=[1, 2], dims="row")
    longer, e = pm.do(model, {x: [3, 4, 5]}), np.array([3.0, 4.0, 5.0])
    new = pm.observe(longer, {"y": [1, 2, 3]})
    assert new.logp(e=e) == pytest.approx(3 * norm(0) + norm([1, 2, 3], 3 * e).sum())
    assert pm.do(new, {"mu": -new.e}).y.logp(e=e) == pytest.approx(norm([1, 2, 3]).sum())
    pm.set_data({"x": np.ones(4)}, new)
    assert prior(new, "y")["y"].mean(0) == pytest.approx([3] * 4, abs=0.2)


def test_values_are_matched_by_label():
    model, shuffled = regression(), pd.Series([30.0, 10.0, 20.0], ["c", "a", "b"])
    for name in "x", "mu", "y":
        assert_array_equal(pm.do(model, {name: shuffled})[name].get_value(), [10, 20, 30])
    with pm.Model() as without_dims:
        pm.Deterministic("first", pm.Normal("y", pd.Series([1.0, 2.0, 3.0], SITES))[0])
    assert pm.do(without_dims, {"y": shuffled}).first.eval() == 10
    observed = pm.observe(without_dims, {"y": shuffled})
    assert observed.fn(observed.first)() == 10
    assert observed.logp() == pytest.approx(norm([10, 20, 30], [1, 2, 3]).sum())
    with pm.Model(coords={"site": SITES}) as plain:
        pm.Normal("y", pm.Normal("m", dims="site"), dims="site")
    assert_array_equal(
        pm.observe(plain, {"y": shuffled}).snapshot().observed_data["y"], [10, 20, 30]
    )


def test_a_plain_number_from_data_is_not_outdated():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 3.0])
        pm.Normal("y", x - float(x.mean()), 1)
    for attempt in (
        lambda: pm.do(model, {x: [5, 6]}),
        lambda: pm.do(model, {x: x + 1}),
        lambda: pm.set_data({"x": [5, 6]}, pm.observe(model, {"y": [0, 0]})),
    ):
        with pytest.raises(ValueError, match="'x' cannot take this value"):
            attempt()


def test_observe_conditions_and_imputes():
    with pm.Model(coords={"site": SITES}) as model:
        rate = pm.Gamma("rate", 2, 1)
        wait = pm.Exponential("wait", rate, dims="site")
        pm.Deterministic("total", wait.sum())
    new = pm.observe(model, {wait: [1.0, None, 2.0]})
    trace = pm.sample(1000, tune=300, chains=2, random_seed=1, progressbar=False, model=new)
    assert trace["rate"].mean() == pytest.approx(4 / 4, abs=0.06)
    assert_allclose(trace["total"], 3 + trace["wait_missing"][:, 0])
    assert not model.observed_RVs and new.dims["wait"] == ("site",)

    again = pm.observe(new, {"wait": [1.0, 1.0, 1.0]})
    assert again.logp_nojac(rate=2.0) == pytest.approx(np.log(2) - 2 + 3 * np.log(2) - 6)
    assert [x.name for x in pm.do(new, {"wait": 1}).free_RVs] == ["rate_log__"]
    point = {"rate": 2.0, "wait_missing": [0.5]}
    assert pm.do(new, {}).logp(point) == new.logp(point)
    for value, message in ([1, -1, 1], "outside the support"), ([1, 1], "shape"):
        with pytest.raises(ValueError, match=f"'wait'.*{message}"):
            pm.observe(model, {wait: value})
    with pytest.raises(ValueError, match="'total' has no distribution"):
        pm.observe(model, {"total": 3})


def test_observations_may_have_another_shape_unless_something_uses_it():
    model = chain()
    new = pm.observe(model, {"z": [1, 2], "x": 1, "s": 1})
    assert new.z.logp(y=0.0) == pytest.approx(norm([1, 2], 1).sum())
    with pytest.raises(ValueError, match=r"'y'.*other variables use it with shape \(\)"):
        pm.observe(model, {"y": [1, 2]})


def test_a_model_of_one_row_simulates_fits_and_compares_treatments():
    with pm.Model(coords={"i": [0]}) as model:
        effect = pm.Normal("effect", 0, 10)
        c = pm.Normal("c", dims="i")
        z = pm.Bernoulli("z", pm.invlogit(c), dims="i")
        pm.Normal("y", pm.Deterministic("mu", c + effect * z, dims="i"), 0.2, dims="i")
    rows = pm.sample_prior_predictive(50, pm.do(model, {effect: 2}), random_seed=1)
    table = pd.DataFrame({name: rows[name][:, 0] for name in "czy"})
    with pm.observe(model, table) as fit:
        fit.set_dim("i", 50, coord_values=np.arange(50))
        trace = pm.sample(500, tune=200, chains=2, random_seed=1, progressbar=False)
    exact = table.z @ (table.y - table.c) / (table.z.sum() + 0.2**2 / 10**2)
    assert trace["effect"].mean() == pytest.approx(exact, abs=0.01)
    untreated, treated = (
        pm.sample_posterior_predictive(
            trace,
            model=pm.do(fit, {"z": level}, prune_vars=True),
            var_names="mu",
            keep_observed="c",
        )["mu"]
        for level in (np.zeros(50, "int32"), 1)
    )
    assert_allclose(treated - untreated, np.repeat(trace["effect"][:, None], 50, axis=1))
    assert trace["mu"].shape == (1000, 50) and len(model.coords["i"]) == 1


def test_functions_that_close_over_variables_follow():
    def random(point, size):
        return pm.distributions.draw_values([m], point=point)[0]

    with pm.Model("sub") as model:
        m = pm.Normal("m")
        pm.DensityDist("y", lambda y: -abs(y - m), random=random)
        pm.EulerMaruyama("path", 1.0, lambda x: (m, 1e-6), shape=3)
        pm.Potential("data", pm.Normal.dist(m).logp(2.0))
    new = pm.observe(pm.do(model, {"m": 3}), {"y": [1.0, 7.0]})
    assert new["y"].logp(new.test_point) == -6
    draws = prior(pm.do(model, {m: 3}), "y", "path")
    assert_allclose(draws["sub_y"], 3)
    assert_allclose(draws["sub_path"][0], [0, 3, 6], atol=1e-4)
    assert abs(prior(pm.do(model, {}), "m")["sub_m"].mean()) < 0.1  # the Potential is a likelihood
    with pytest.raises(ValueError, match="reads 'sub_m' of the original model"):
        prior(pm.do(model, {m: m + 1}), "y")


def test_a_copy_of_each_kind_of_variable_has_the_same_density_and_draws():
    with pm.Model() as model:
        x = pm.Data("x", [0.5, 1.0, 2.0])
        top = pm.Gamma("top", 9, 1)
        pm.Uniform("u", 0, top, shape=x.shape[0], observed=[0.1, np.nan, 0.2])
        chol, *_ = pm.LKJCholeskyCov("L", 2, 2, pm.Exponential.dist(top), compute_corr=True)
        pm.MvNormal("v", np.zeros(2), chol=chol)
        cuts = pm.Normal("cuts", 0, top, shape=2, transform=pm.transforms.ordered)
        pm.OrderedLogistic("o", x, cuts, observed=[0, 1, 2])
        parts = pm.Normal.dist(cuts, top)
        pm.Mixture("mix", pm.Dirichlet("w", [1, 1]), parts, observed=[0.0, 1.0])
        pm.Truncated("t", pm.Normal.dist(top), lower=0)
        walk = pm.GaussianRandomWalk("walk", sigma=top, init=pm.Normal.dist(), shape=3)
        pm.Deterministic("sums", pm.scan(lambda a, b: a + top * b, walk * x, 0.0))
    new, state = pm.do(model, {}), np.linspace(-1, 1, model.ndim)
    assert list(new.named_vars) == list(model.named_vars)
    assert new.logp_array(state) == model.logp_array(state)
    ours, theirs = (pm.sample_prior_predictive(5, m, random_seed=1) for m in (new, model))
    for name in theirs:
        assert_array_equal(ours[name], theirs[name], name)


@pytest.fixture(scope="module")
def fitted():
    """Each row has a mediator, which the dose moves, and a frailty, which it does not."""
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        dose = pm.Data("dose", rng.normal(size=8))
        a, frailty = pm.Normal("a", 1, 0.1), pm.Normal("frailty", pm.math.zeros_like(dose), 1)
        level = pm.Normal("level", 0, 1)
        mediator = pm.Normal("mediator", level + a * dose, 0.5)
        mean = pm.Deterministic("mean", mediator + frailty)
        pm.Normal("y", mean, 0.3, observed=[*rng.normal(size=7), np.nan])
        return model, pm.sample(500, tune=300, chains=2, random_seed=1, progressbar=False)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda m: {"dose": 5}, lambda t, dose: t["level"] + 5 * t["a"]),
        (lambda m: {"a": 0, "level": 7}, lambda t, dose: np.full(1000, 7)),
        (
            lambda m: {"dose": m.dose + (9 - m.dose.get_value())},
            lambda t, _: t["level"] + 9 * t["a"],
        ),
        (lambda m: {"a": 0, "level": m.level + 3}, lambda t, dose: t["level"] + 3),
    ],
)
def test_predictions_redraw_exactly_what_lies_downstream(fitted, change, expected):
    model, trace = fitted
    names = ["frailty", "mediator", "mean", "y", "y_missing"]
    new = pm.do(model, change(model))
    draws = pm.sample_posterior_predictive(trace, model=new, var_names=names, random_seed=1)
    assert_array_equal(draws["frailty"], trace["frailty"])
    assert_allclose(draws["mean"], draws["mediator"] + trace["frailty"])
    assert_array_equal(draws["y_missing"][:, 0], draws["y"][:, -1])
    noise = draws["mediator"] - expected(trace, model.dose.get_value())[:, None]
    assert stats.kstest(noise.ravel() / 0.5, "norm").pvalue > 1e-3


def test_what_lies_upstream_of_a_cut_keeps_its_draws(fitted):
    model, trace = fitted
    with pm.do(model, {"mean": 2}):
        draws = pm.sample_posterior_predictive(trace, var_names=["mediator", "y"], random_seed=1)
    assert_array_equal(draws["mediator"], trace["mediator"])
    assert stats.kstest(draws["y"].ravel(), stats.norm(2, 0.3).cdf).pvalue > 1e-3


def test_a_fit_under_an_intervention_holds_until_that_changes():
    def predicted(trace, model):
        return pm.sample_posterior_predictive(trace, model=model, var_names="y", random_seed=1)["y"]

    model = chain()
    new = pm.do(model, {"x": 1, "s": 1})
    trace = pm.sample(300, tune=200, chains=2, random_seed=1, progressbar=False, model=new)
    for same in trace, pickle.loads(pickle.dumps(trace)):
        assert_array_equal(predicted(same, pm.do(model, {"x": 1, "s": 1})), trace["y"])
    pm.set_data({"x": 10}, new)
    assert predicted(trace, new).mean() == pytest.approx(20, abs=0.2)
    assert predicted(trace, pm.do(model, {"s": 1})).std() == pytest.approx(5**0.5, rel=0.1)
    assert predicted([{"y": 0.0}] * 600, new).mean() == pytest.approx(20, abs=0.2)


def test_a_prior_that_is_scaled_by_the_data_is_not_redrawn_silently():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2.0, 4.0])
        pm.Normal("y", pm.Normal("b", 0, 2 / x.std()) * x, 1, observed=[1, 2, 4])
        best = pm.find_MAP()
    with pm.do(model, {x: [0, 1, 5]}), pytest.raises(ValueError, match="summary of 'x'"):
        pm.sample_posterior_predictive([best])
