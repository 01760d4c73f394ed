import inspect
import subprocess
import sys
import warnings

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.pymc import FAMILIES, ConversionError, FallbackWarning
from ppl.pymc.conversion import Conversion

QUIET = {"progressbar": False, "random_seed": 1}
SHORT = {"draws": 8, "tune": 5, "chains": 2, "cores": 1, "compute_convergence_checks": False}


@pytest.fixture
def pm():
    return pytest.importorskip("pymc")


@pytest.fixture
def model(pm):
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        rate = pm.Gamma("rate", 2, 1, dims="side")
        pm.Deterministic("time", 1 / rate, dims="side")
        pm.Poisson("y", rate * pm.Data("hours", [1.0, 2.0], dims="side"), observed=[0, 3])
    return model


def groups(data):
    return {name: data[name] for name in getattr(data, "children", data)}


def test_pymc_is_not_loaded_until_it_is_used():
    code = (
        "import sys, ppl; ppl.pymc.convert; sys.exit(bool({'pymc', 'pytensor'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_posterior_is_exact_and_pymc_predicts_from_it(pm, model):
    data = ppl.pymc.sample(4000, model=model, **QUIET)
    assert data.posterior.attrs["inference_library"] == "ppl"
    rate = data.posterior["rate"].sel(side="right").values.ravel()
    assert stats.kstest(rate[::8], stats.gamma(5, scale=1 / 3).cdf).pvalue > 0.001
    few = data.isel(draw=slice(100))
    assert pm.sample_posterior_predictive(few, model, **QUIET).posterior_predictive["y"].ndim == 3


@pytest.mark.filterwarnings("ignore")
def test_the_result_is_laid_out_as_that_of_pymc(pm, model):
    options = {"discard_tuned_samples": False, "model": model, "nuts_sampler": "pymc"}
    extras = {"include_transformed": True, "log_likelihood": True}
    ours, theirs = (
        groups(sample(idata_kwargs=extras, **options, **SHORT, **QUIET))
        for sample in (ppl.pymc.sample, pm.sample)
    )
    assert ours.keys() == theirs.keys()
    for name, group in theirs.items():
        layouts = [
            {k: (x.dims, x.shape) for k, x in g.variables.items()} for g in (ours[name], group)
        ]
        assert layouts[0] == layouts[1], name


def test_lp_is_the_joint_density_also_after_a_repair(pm):
    with pm.Model():
        z, mu = pm.Bernoulli("z", 0.3), pm.Normal("mu")
        pm.Normal("y", mu + z, observed=1.0)
        data = ppl.pymc.sample(100, **QUIET)
    z, mu = data.posterior["z"].values, data.posterior["mu"].values
    expected = stats.bernoulli.logpmf(z, 0.3) + stats.norm.logpdf(mu) + stats.norm.logpdf(1, mu + z)
    np.testing.assert_allclose(data.sample_stats["lp"], expected)
    assert z.dtype.kind == "i" and not data.sample_stats["diverging"].any()


def test_a_dirichlet_is_right_in_either_coordinates(pm):
    with pm.Model():
        pm.Multinomial("y", 6, pm.Dirichlet("p", np.ones(3)), observed=[0, 2, 4])
        plain = ppl.pymc.sample(2000, **QUIET)
        trace = ppl.pymc.sample(2000, return_inferencedata=False, **QUIET)
    assert isinstance(trace, pm.backends.base.MultiTrace) and "p_simplex__" in trace.varnames
    for draws in (plain.posterior["p"].values.reshape(-1, 3), trace["p"]):
        np.testing.assert_allclose(draws.mean(0), np.array([1, 3, 5]) / 9, atol=0.015)


def test_a_model_in_our_coordinates_is_converted_once_and_checked(pm, monkeypatch):
    with pm.Model() as model:
        pm.Dirichlet("p", [[1.0, 2.0, 3.0], [4.0, 1.0, 2.0]])
        scales = pm.HalfNormal.dist(shape=2)
        packed = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=scales, compute_corr=False)
        pm.Normal("y", packed.sum(), observed=1.0)
    made, make = [], Conversion.__init__
    monkeypatch.setattr(Conversion, "__init__", lambda *a, **k: made.append(a[0]) or make(*a, **k))
    ppl.pymc.sample(model=model, **SHORT, **QUIET)
    assert len(made) == 1 and model["p"] in made[0].in_own_coordinates
    monkeypatch.setitem(FAMILIES, "DirichletRV", lambda op, shape, a: ppl.Dirichlet.dist(a + 1))
    with pytest.raises(ConversionError, match="translation of DirichletRV"):
        ppl.pymc.sample(model=model, **SHORT, **QUIET)


def test_arguments(model):
    def sample(**options):
        return ppl.pymc.sample(model=model, **SHORT | QUIET | options)

    first, again = sample(var_names=["time"]), sample(var_names=["time"], nuts_sampler="nutpie")
    assert list(first.posterior.data_vars) == ["time"]
    np.testing.assert_array_equal(first.posterior["time"], again.posterior["time"])
    starts = [{model["rate"]: [50.0, 50.0]}, {"rate": "prior"}]
    shallow = sample(initvals=starts, nuts={"max_treedepth": 1}, collapse=False, target_accept=0.9)
    assert shallow.sample_stats["tree_depth"].max() == 1
    with pytest.raises(ValueError, match="var_names has 'rat'"):
        sample(var_names=["rat"])
    with pytest.raises(ConversionError, match="`callback`"):
        sample(callback=print)
    with pytest.raises(ConversionError, match="`step_scale`"):
        sample(nuts={"step_scale": 0.1})


def test_many_rows_get_the_short_warm_up_of_split_hmc(pm):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8))
    with pm.Model():
        y = rng.logistic(size=len(X)) < X[:, 0]
        pm.Bernoulli("y", logit_p=X @ pm.Normal("b", shape=8), observed=y)
        fast = ppl.pymc.sample(**SHORT | QUIET | {"tune": None})
        plain = ppl.pymc.sample(split_hmc=False, **SHORT | QUIET | {"tune": 30})
    assert fast.posterior.attrs["tuning_steps"] == 20
    assert fast.sample_stats["n_steps"].mean() < 2 < plain.sample_stats["n_steps"].mean()


def test_activation_is_undone(pm, model):
    original = pm.sample
    with ppl.pymc.activate(), model, warnings.catch_warnings():
        warnings.simplefilter("error", FallbackWarning)
        with ppl.pymc.activate():
            assert inspect.signature(pm.sample) == inspect.signature(original)
        assert pm.sample(**SHORT, **QUIET).posterior.attrs["inference_library"] == "ppl"
    assert pm.sample is original
    ppl.pymc.activate()
    ppl.pymc.deactivate()
    assert pm.sample is pm.sampling.mcmc.sample is original


def test_pymc_samples_what_ppl_cannot(pm):
    with pm.Model(), ppl.pymc.activate():
        pm.Potential("owen", pm.pytensorf.pt.owens_t(pm.Normal("x"), 1.0))
        with pytest.warns(FallbackWarning, match="'owen' .* Owens_t"):
            data = pm.sample(nuts_sampler="pymc", draw_on=False, **SHORT, **QUIET)
    assert data.posterior.attrs["inference_library"] == "pymc"


def test_single_precision_comes_back_as_such(pm):
    with pytest.importorskip("pytensor").config.change_flags(floatX="float32"), pm.Model():
        pm.Normal("y", pm.Normal("mu"), pm.Gamma("sd", 900, 900), observed=2.0)
        mu = ppl.pymc.sample(**QUIET).posterior["mu"]
    assert mu.dtype == np.float32 and float(mu.mean()) == pytest.approx(1, abs=0.08)
