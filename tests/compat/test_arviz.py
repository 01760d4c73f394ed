import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import ppl as pm
import ppl.compat.arviz as az

pytestmark = pytest.mark.filterwarnings("ignore:.*may be unreliable")


def test_from_pymc3_holds_the_groups(fit):
    model, trace = fit
    predicted = pm.sample_posterior_predictive(trace, random_seed=1)
    data = az.from_pymc3(
        trace=trace,
        prior=pm.sample_prior_predictive(7, model),
        posterior_predictive=predicted,
        coords={"side": ["left", "right"]},
        dims={"a": ["side"]},
    )
    np.testing.assert_array_equal(
        data.posterior.a.sel(side="right").values.ravel(), trace["a"][:, 1]
    )
    np.testing.assert_array_equal(data.posterior_predictive["y"][1], predicted["y"][200:])
    assert data.prior["s"].shape == (1, 7)
    assert list(az.summary(data).index) == ["a[left]", "a[right]", "s"]
    assert az.loo(data).loo == pytest.approx(pm.loo(trace).loo)
    part = data.sel(draw=slice(150, None), side=["left"])
    assert part.posterior["a"].shape == (2, 50, 1) and part.observed_data["y"].shape == (5,)
    with pytest.raises(ValueError, match="sied"):
        data.sel(sied="left")


def test_concat_adds_groups_or_draws(fit):
    data = az.from_pymc3(fit[1])
    predicted = pm.sample_posterior_predictive(fit[1], keep_size=True)
    assert az.concat(data, az.from_dict(posterior_predictive=predicted), inplace=True) is None
    assert az.plot_ppc(data, num_pp_samples=3).get_xlabel() == "y"
    assert az.concat(data, data, dim="chain").posterior["a"].shape == (4, 200, 2)
    with pytest.raises(ValueError, match="Two parts have the group 'posterior'"):
        az.concat(data, data)


def test_extract_puts_samples_last(fit):
    np.testing.assert_array_equal(az.extract(fit[1], var_names="a"), fit[1]["a"].T)
    assert az.extract(fit[1], num_samples=9, rng=1)["a"].shape == (2, 9)


def test_netcdf_is_arvizs(fit, tmp_path):
    import arviz

    path = az.to_netcdf(fit[1], tmp_path / "fit.nc")
    for reader in (arviz, az):
        np.testing.assert_array_equal(reader.from_netcdf(path).posterior["a"], fit[1].array("a"))


def test_rc_params_change_the_default_interval(monkeypatch):
    draws = np.arange(100.0)
    with monkeypatch.context() as patch:
        patch.setattr(az.stats.defaults, "hdi_prob", 0.94)
        az.rcParams["stats.credible_interval"] = 0.5
        assert az.hpd(draws).tolist() == [0, 50]
    assert az.hpd(draws).tolist() == [0, 94]
    assert az.hpd(draws, 0.2).tolist() == az.hpd(draws, credible_interval=0.2).tolist() == [0, 20]
    with pytest.raises(KeyError, match="not a setting"):
        az.rcParams["stats.hdi"] = 0.5


def test_kde_and_styles():
    grid, density = az.kde(stats.norm.ppf(np.linspace(0.0005, 0.9995, 4000)))
    assert grid.shape == (512,)
    np.testing.assert_allclose(density, stats.norm.pdf(grid), atol=0.01)
    with az.style.context("arviz-darkgrid"):
        assert plt.rcParams["axes.grid"]


SCRIPT = """
import importlib.util, sys
sys.modules["xarray"] = None
import ppl
assert importlib.util.find_spec("pymc3") is None
ppl.compat.install()
import arviz as az, pymc3 as pm, theano.tensor as tt
from pymc3.distributions.transforms import ordered
from pymc3.backends.base import MultiTrace
from theano.compile.ops import as_op
from theano.tensor.nlinalg import matrix_inverse
assert pm is ppl and tt is ppl.compat.theano.tensor and ordered is ppl.transforms.ordered
with pm.Model():
    pm.Binomial("y", 9, pm.Beta("p", 1, 1), observed=6)
    data = pm.sample(random_seed=1, progressbar=False, return_inferencedata=True)
assert isinstance(data, az.InferenceData) and importlib.util.find_spec("pymc3.nothing") is None
print(az.summary(data).loc["p", "mean"])
"""


def test_install_gives_the_old_names_and_needs_no_xarray():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) == pytest.approx(7 / 11, abs=0.015)


def test_install_refuses_to_replace_an_imported_package():
    import arviz  # noqa: F401

    with pytest.raises(ImportError, match="real arviz is imported already"):
        pm.compat.install()
