"""Bambi and PyMC-Marketing under `activate()`, from their `fit` to their predictions."""

import numpy as np
import pytest

import ppl
from benchmarks.bridge import campaigns, customers, survey

pytestmark = pytest.mark.filterwarnings("ignore", "error::ppl.pymc.FallbackWarning")
OPTIONS = {"draws": 100, "tune": 400, "chains": 2, "random_seed": 1, "progressbar": False}


def fit(model, *data):
    with ppl.pymc.activate():
        result = model.fit(*data, **OPTIONS)
    assert result.posterior.attrs["inference_library"] == "ppl"
    return result


def test_a_regression_of_bambi_finds_the_least_squares_line():
    bambi, data = pytest.importorskip("bambi"), survey(300)
    model = bambi.Model("real ~ x", data)
    result = fit(model)
    slope, level = np.polyfit(data.x, data.real, 1)
    assert float(result.posterior["x"].mean()) == pytest.approx(slope, abs=0.02)
    model.predict(result, data=data[:3])
    mean = result.posterior["mu"].mean(["chain", "draw"])
    np.testing.assert_allclose(mean, level + slope * data.x[:3], atol=0.04)


def test_a_marketing_mix_model_predicts_its_sales():
    mmm, (table, sales) = pytest.importorskip("pymc_marketing.mmm"), campaigns(80)
    model = mmm.MMM(
        date_column="date",
        channel_columns=["tv", "radio"],
        control_columns=["price"],
        adstock=mmm.GeometricAdstock(l_max=8),
        saturation=mmm.LogisticSaturation(),
        yearly_seasonality=1,
    )
    fit(model, table, sales)
    draws = model.sample_posterior_predictive(table, progressbar=False, random_seed=1)
    error = draws["y"].mean("sample").values * sales.max() - sales
    assert np.sqrt(np.mean(error**2)) < 0.36  # the noise has an sd of 0.3


@pytest.mark.parametrize("name", ["BetaGeoModel", "ParetoNBDModel"])
def test_a_customer_lifetime_model_predicts_the_purchases(name):
    model, data = getattr(pytest.importorskip("pymc_marketing.clv"), name)(), customers(400)
    with ppl.pymc.activate():
        result = model.fit(data, method="mcmc", **OPTIONS)
    assert result.posterior.attrs["inference_library"] == "ppl"
    expected = model.expected_purchases_new_customer(data, t=data["T"])
    assert float(expected.mean()) == pytest.approx(data.frequency.mean(), rel=0.15)
