import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import ppl as pm
from ppl.compiler.rows.reduce import work
from ppl.inference.planner import SWITCHES
from ppl.structure.latent.conditional import Conditional, latent_model
from ppl.structure.recipe import Recipe

cov = pm.gp.cov
X = np.linspace(2, 12, 60)
Y = np.sin(X) + np.random.default_rng(0).normal(0, 0.3, 60)
STATIONARY = ["ExpQuad", "Matern52", "Matern32", "Matern12", "Exponential"]


def gaussian(a, b, ls):
    return np.exp(-0.5 * (np.subtract.outer(a, b) / ls) ** 2)


def implied(gp, points):
    phi, scales = (x.eval() for x in gp.prior_linearized(points))
    return (phi * scales**2) @ phi.T


def regression(m=30, c=3.0, y=Y, kernel=cov.ExpQuad, **options):
    with pm.Model() as model:
        ls = pm.Lognormal("ls", 0, 0.7)
        gp = pm.gp.HSGP([m], c=c, cov_func=kernel(1, ls), **options)
        pm.Normal("y", gp.prior("f", pm.Data("X", X)), 0.3, observed=y)
    return model, gp


def basis_warnings(model, **draws):
    trace = pm.Trace(
        {k: np.reshape(x, (1, len(x), *np.shape(x)[1:])) for k, x in draws.items()}, model=model
    )
    return [x for x in pm.stats.convergence_warnings(trace) if "basis" in x]


@pytest.mark.parametrize("name", [*STATIONARY, "RatQuad"])
def test_spectral_density_is_the_fourier_transform(name):
    kernel = getattr(cov, name)(1, ls=0.7, **({"alpha": 2.3} if name == "RatQuad" else {}))
    lags, omega = np.linspace(0, 60, 60_001), np.array([0.0, 0.4, 3.0])
    waves = kernel([0.0], lags).eval() * np.cos(omega[:, None] * lags)
    expected = 2 * integrate.simpson(waves, x=lags)
    np.testing.assert_allclose(kernel.power_spectral_density(omega).eval(), expected, rtol=1e-5)
    # Over a second column's frequencies, it integrates to the density of the first.
    kernel = getattr(cov, name)(2, ls=[0.7, 2], **({"alpha": 2.3} if name == "RatQuad" else {}))
    angles = np.linspace(0, np.pi / 2, 2001)[:-1]
    values = kernel.power_spectral_density(np.c_[np.full(2000, 0.4), np.tan(angles)]).eval()
    assert integrate.trapezoid(values / np.cos(angles) ** 2, angles) / np.pi == pytest.approx(
        expected[1], rel=1e-4
    )


@pytest.mark.parametrize(
    "boundary", ["dirichlet", "neumann", ["neumann-dirichlet", "dirichlet-neumann"]]
)
def test_basis_gives_the_covariance_of_a_sum_on_chosen_columns(boundary):
    points = np.random.default_rng(1).uniform([5, -1, 100], [7, 1, 106], (15, 3))
    kernel = 4 * cov.ExpQuad(3, [1.5, 0.5], active_dims=[2, 0]) + cov.ExpQuad(
        3, 0.8, active_dims=[0, 2]
    )
    a, _, b = points.T
    expected = 4 * gaussian(a, a, 0.5) * gaussian(b, b, 1.5) + gaussian(a, a, 0.8) * gaussian(
        b, b, 0.8
    )
    gp = pm.gp.HSGP([32, 48], L=[4, 9], boundary=boundary, cov_func=kernel)
    np.testing.assert_allclose(implied(gp, points), expected, atol=1e-6)


def test_harmonics_give_the_periodic_covariance():
    with pm.Model() as model:
        gp = pm.gp.HSGPPeriodic(20, 1.5, cov_func=cov.Periodic(1, period=3, ls=0.4))
        f, new = gp.prior("f", X), gp.conditional("new", X + 300)
    columns = [model.fn([f, new])({"f_hsgp_coeffs_": unit}) for unit in np.eye(39)]
    fitted, predicted = np.transpose(columns, (1, 2, 0))
    expected = 2.25 * np.exp(-(np.sin(np.pi * np.subtract.outer(X, X) / 3) ** 2) / 0.32)
    np.testing.assert_allclose(fitted @ fitted.T, expected, atol=1e-10)
    np.testing.assert_allclose(predicted, fitted, atol=1e-10)
    (cosines, sines), scales = gp.prior_linearized(X)
    np.testing.assert_allclose((cosines * scales).eval(), fitted[:, :20])
    np.testing.assert_allclose((sines * scales).eval()[:, 1:], fitted[:, 20:])


@pytest.mark.parametrize("parametrization", ["noncentered", "centered"])
def test_posterior_and_predictions_are_those_of_the_exact_process(parametrization):
    model, gp = regression(m=50, parametrization=parametrization)
    with model:
        assert "Integrated out 'f' as" in str(pm.explain())
        trace = pm.sample(600, chains=2, random_seed=1, progressbar=False)
        gp.conditional("new", new := np.array([0.5, 7.0, 13.0]))
        by_name = pm.sample_posterior_predictive(trace, var_names=["new"])["new"]
        pm.set_data({"X": new})
        np.testing.assert_allclose(
            pm.sample_posterior_predictive(trace, var_names=["f"])["f"], by_name
        )
    assert trace.report.ok and not [x for x in pm.stats.convergence_warnings(trace) if "basis" in x]

    grid = np.exp(np.linspace(-1.5, 1.5, 100))
    owns = [gaussian(X, X, ls) + 0.09 * np.eye(60) for ls in grid]
    weights = [stats.multivariate_normal.pdf(Y, cov=K) for K in owns] * stats.norm.pdf(
        np.log(grid), 0, 0.7
    )
    weights /= weights.sum()
    means = [gaussian(new, X, ls) @ np.linalg.solve(K, Y) for ls, K in zip(grid, owns, strict=True)]
    for draws, exact in [
        (trace["ls"], weights @ grid),
        *zip(by_name.T, weights @ means, strict=True),
    ]:
        assert abs(draws.mean() - exact) < 4 * draws.std() / 600**0.5


def test_cost_of_a_draw_does_not_grow_with_the_rows():
    def cost(rows):
        x = np.linspace(0, 10, rows)
        with pm.Model() as model:
            gp = pm.gp.HSGP([20], c=2, cov_func=cov.Matern52(1, pm.Gamma("ls", 2, 1)))
            pm.Normal("y", gp.prior("f", x), pm.HalfNormal("sigma"), observed=np.sin(x))
        joint = model.joint()
        latent = latent_model(Recipe(frozenset(joint.values), SWITCHES).target(joint))
        assert latent.is_exact and max(x.left.size for x in latent.quadratic.products) < 30
        return work(Conditional(latent, np.zeros((2, 0))).laplace())

    assert cost(20_000) == cost(1000)


def test_points_outside_the_box_are_refused():
    model, gp = regression(c=1.2)
    point = [{"ls": 1.0, "f_hsgp_coeffs": np.ones(30)}]
    with model:
        gp.conditional("ends", [1.0, 13.0])
        with pytest.raises(ValueError, match=r"'far'.*13.5 at index 1, outside the box \[1, 13\]"):
            gp.conditional("far", [5.0, 13.5])
        pm.set_data({"X": X - 1.5})
        for call in lambda: pm.sample_posterior_predictive(point), pm.sample:
            with pytest.raises(ValueError, match=r"'X', holds 0\.5 at index 0.*outside the box"):
                call()
        with pytest.raises(ValueError, match=r"'ends' are too near.*takes 100%"):
            pm.sample_posterior_predictive(point, var_names=["ends"])
    with pytest.raises(ValueError, match="outside the box"):
        pm.sample_posterior_predictive(point, model=pickle.loads(pickle.dumps(model)))


def test_a_prediction_near_an_end_of_the_box_is_refused():
    """The box is [-3, 17]. At 16.5 its end takes exp(-(2 * 0.5)**2 / 2) of the variance."""
    model, gp = regression(c=2)
    trace = pm.Trace({"ls": [[1.0]], "f_hsgp_coeffs": np.ones((1, 1, 30))}, model=model)
    refusal = pytest.raises(ValueError, match=r"too near an end.*0\.5 is left.*takes 61%")
    with model:
        assert pm.forecast(trace, 2, {"X": [13, 15.5]}, samples=1)["f"].shape == (1, 2)
        with refusal:
            pm.forecast(trace, 2, {"X": [13, 16.5]})
        with pytest.raises(ValueError, match="outside the box"):
            pm.forecast(trace, 2, {"X": [13, 30]})
        gp.conditional("inside", [-1.5, 15.5]), gp.conditional("near", [-2.5, 5])
        pm.sample_posterior_predictive(trace, var_names=["inside", "y"])
        with refusal:
            pm.sample_posterior_predictive(trace, var_names=["near"])
        assert "'near'" in basis_warnings(model, ls=[1.0])[0]
        pm.set_data({"X": [5, 16.5]})
        with refusal:
            pm.sample_posterior_predictive(trace)


def test_the_fitted_points_and_a_stated_boundary_are_not_refused():
    point = {"ls": [[1.0]], "f_hsgp_coeffs": np.ones((1, 1, 30))}
    narrow, stated = regression(c=1.01)[0], regression(c=2, boundary="neumann")[0]
    for model, new in (narrow, X[::-1]), (stated, X + 5):
        trace = pm.Trace(point, model=model)
        pm.set_data({"X": new}, model=model)
        assert pm.sample_posterior_predictive(trace, model=model)["y"].shape == (1, 60)


@pytest.mark.parametrize(
    ("ripple", "family", "is_marked"),
    [(1, "Normal", True), (0, "Normal", False), (1, "Poisson", True)],
)
def test_detail_wholly_above_the_basis_is_marked(ripple, family, is_marked):
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, 400)
    truth = np.sin(x / 2) + 0.6 * ripple * np.sin(12 * x)
    with pm.Model():
        gp = pm.gp.HSGP([12], c=2.5, cov_func=cov.ExpQuad(1, pm.Lognormal("ls", 1, 0.3)))
        f = gp.prior("f", x)
        if family == "Normal":
            pm.Normal("y", f, pm.HalfNormal("sigma"), observed=rng.normal(truth, 0.2))
        else:
            pm.Poisson("y", 20 * pm.math.exp(f), observed=rng.poisson(20 * np.exp(truth)))
        report = pm.sample(200, tune=200, chains=2, random_seed=1, progressbar=False).report
    assert any("finer detail than the basis of 'f'" in x for x in report.warnings) == is_marked


def test_residuals_are_judged_in_two_columns_and_only_above_the_basis():
    points = np.random.default_rng(3).uniform(0, 10, (1500, 2))
    for wave, is_marked in (4, True), (0.5, False):
        with pm.Model() as model:
            gp = pm.gp.HSGP([10, 10], c=2, cov_func=cov.ExpQuad(2, pm.Gamma("ls", 2, 1)))
            y = np.random.default_rng(4).normal(np.sin(wave * points).sum(axis=1), 0.3)
            pm.Normal("y", gp.prior("f", points), 1, observed=y)
        found = basis_warnings(model, ls=[2.0], f_hsgp_coeffs=np.zeros((1, 100)))
        assert ["finer detail" in x for x in found] == [True] * is_marked


def test_linearized_form_keeps_its_box_and_its_check():
    with pm.Model() as model:
        gp = pm.gp.HSGP([20], c=2, cov_func=cov.Matern52(1, pm.Gamma("ls", 2, 1)))
        phi, scales = gp.prior_linearized(pm.Data("X", X[:, None]))
        f = pm.Deterministic("f", phi @ pm.Normal("beta", 0, scales, size=gp.n_basis_vectors))
        pm.Normal("y", f, 0.3, observed=Y)
        assert "too short" in basis_warnings(model, ls=[0.2])[0]
        draws = {"ls": np.full((1, 2), 2.0), "beta": np.ones((1, 2, 20))}
        trace = pm.Trace(draws, model=model)
        before = pm.sample_posterior_predictive(trace, var_names=["f"])["f"]
        pm.set_data({"X": X[:7, None]})
        after = pm.sample_posterior_predictive(trace, var_names=["f"])["f"]
        np.testing.assert_allclose(after, before[:, :7])
        pm.set_data({"X": [[17.5]]})
        with pytest.raises(ValueError, match="outside the box"):
            pm.sample_posterior_predictive(trace, var_names=["f"])


@pytest.mark.parametrize("name", STATIONARY[:3])
@pytest.mark.parametrize("lengths", [(0.3, 1.0), (0.5, 1.3), (1.0, 2.2), (2.0, 20.0)])
def test_recommended_basis_passes_over_its_range_and_fails_beyond(name, lengths):
    m, c = pm.gp.approx_hsgp_hyperparams([2, 12], lengths, name)
    model, _ = regression(m, c, kernel=getattr(cov, name))
    assert not basis_warnings(model, ls=lengths)
    (short,), (long,) = (basis_warnings(model, ls=[x]) for x in (0.7 * lengths[0], 3 * lengths[1]))
    assert "'f'" in short and "'ls'" in short and "too short" in short and "too long" in long


def test_recommendations_follow_the_published_rules():
    assert pm.gp.approx_hsgp_hyperparams([-5, 95], [1, 50], "Matern52") == (543, pytest.approx(4.1))
    assert pm.gp.approx_hsgp_hyperparams([0, 2], [0.1, 0.2], "expquad") == (21, 1.2)
    assert pm.gp.approx_hsgp_periodic_m(0.1) == 20
    with pytest.raises(ValueError, match="x_range must be a lower and a higher"):
        pm.gp.approx_hsgp_hyperparams([2, 0], [1, 2], "expquad")


def test_each_term_column_and_harmonic_is_checked():
    points = pm.math.cartesian(X[::6], X[::6])
    with pm.Model() as model:
        ls, fast, cycle = (
            pm.Gamma("ls", 2, 1, shape=2),
            pm.Gamma("fast", 2, 1),
            pm.Gamma("cycle", 2, 1),
        )
        kernel = cov.ExpQuad(2, ls) + 1e-4 * cov.ExpQuad(2, fast)
        pm.gp.HSGP([20, 10], c=2, cov_func=kernel).prior("f", points)
        pm.gp.HSGPPeriodic(5, cov_func=cov.Periodic(1, 3, cycle)).prior("g", X)
    good = {"ls": [[1, 2]], "fast": [2], "cycle": [0.5]}
    assert not basis_warnings(model, **good)
    for name, value in ("ls", [2, 0.8]), ("ls", [20, 2]), ("fast", 0.3), ("cycle", 0.2):
        (warning,) = basis_warnings(model, **good | {name: [value]})
        assert f"'{name}'" in warning
    (warning,) = basis_warnings(model, ls=[[1, 2]], fast=[2])
    assert "no draws of 'cycle'" in warning


@pytest.mark.parametrize(
    ("options", "word"),
    [({"m": 12, "y": np.sin(2 * X)}, "short"), ({"c": 1.2, "y": X / 3 - 2}, "long")],
)
def test_fit_that_the_basis_cannot_represent_is_marked(options, word, caplog):
    with regression(**options)[0], caplog.at_level(logging.WARNING, "ppl"):
        report = pm.sample(200, chains=2, random_seed=1, progressbar=False).report
    assert not report.ok and f"too {word}" in report.warnings[0] and f"too {word}" in caplog.text


def test_fixed_length_scale_is_checked_by_every_kind_of_fit(caplog):
    with pm.Model():
        f = pm.gp.HSGP(10, c=2, cov_func=cov.ExpQuad(1, 0.1)).prior("f", pm.Minibatch(X, 20))
        pm.Normal("y", f, 0.3, observed=pm.Minibatch(Y, 20))
        pm.find_MAP()
        assert "too short" in caplog.text
        report = pm.fit(200, random_seed=1, progressbar=False).sample(10).report
    assert any("too short" in x for x in report.warnings)


def test_tables_are_matched_by_label():
    table = pd.DataFrame({"a": X, "b": np.cos(X)}, index=[f"r{i}" for i in range(60)])
    y, found = pd.Series(Y, table.index), []
    point = {"f_hsgp_coeffs": np.linspace(-1, 1, 12)}
    for inputs, data, new in (
        (table.values, Y, table.values[:3]),
        (table, y[::-1], table[["b", "a"]][:3]),
    ):
        with pm.Model() as model:
            gp = pm.gp.HSGP([4, 3], c=2, cov_func=cov.ExpQuad(2, 2.0))
            pm.Normal("y", gp.prior("f", inputs), 1, observed=data)
            found.append([model.logp(point), *model.fn(gp.conditional("new", new))(point)])
    np.testing.assert_allclose(*found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": [5, 5]}, "1 active columns"),
        ({"m": [2.5]}, "whole number"),
        ({"L": [3]}, "one of L and c"),
        ({"c": 0.5}, "at least 1"),
        ({"c": None, "L": [3]}, r"'f'.*outside the box \[4, 10\]"),
        ({"m": [10**12]}, "GiB"),
        ({"boundary": "open"}, "boundary must be"),
        ({"parametrization": "half"}, "parametrization must be"),
        ({"cov_func": cov.Periodic(1, 2, 1)}, "use HSGPPeriodic"),
        ({"cov_func": cov.ExpQuad(1, 1) + cov.Linear(1, 0)}, "Linear has no power"),
        ({"cov_func": cov.ExpQuad(1, 1) + 1}, "intercept"),
        ({"cov_func": cov.ExpQuad(1, 1) * cov.Matern32(1, 1)}, "A product"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pm.Model() as model, pytest.raises((ValueError, NotImplementedError), match=message):
        pm.gp.HSGP(**{"m": [5], "c": 2, "cov_func": cov.ExpQuad(1, 1)} | options).prior("f", X)
    assert not model.named_vars


def test_basis_and_scales_are_in_the_order_of_pymc():
    pymc = pytest.importorskip("pymc", minversion="6.5")
    points = np.random.default_rng(1).uniform(1, 3, (7, 2))
    found = []
    for gp in pm.gp, pymc.gp:
        kernel = 2.0 * gp.cov.Matern32(2, [1.0, 2.0]) + gp.cov.RatQuad(2, 3.0, 0.5)
        box = gp.HSGP([3, 4], c=1.5, boundary=["neumann", "dirichlet"], cov_func=kernel)
        cycle = gp.HSGPPeriodic(4, 2.0, cov_func=gp.cov.Periodic(1, 1.3, 0.6))
        waves, scales = cycle.prior_linearized(points[:, :1])
        found.append([x.eval() for x in (*box.prior_linearized(points), *waves, scales)])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
