"""What a first analysis meets: lines about repairs, slips, and steps taken out of order."""

import logging
import sys

import pytest
from numpy.testing import assert_array_equal

import ppl as pm

SHORT = {"draws": 10, "tune": 10, "chains": 2, "compute_convergence_checks": False}


@pytest.fixture
def regression():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("x", [1.0, 2.0, 3.0]), observed=[1.0, 2.0, 2.0])
        yield model


@pytest.mark.parametrize(
    "progressbar, level, printed, logged",
    [(True, logging.WARNING, 1, 0), (True, logging.INFO, 0, 1), (False, logging.WARNING, 0, 0)],
)
def test_repairs_are_shown_once(capsys, caplog, progressbar, level, printed, logged):
    with pm.Model(), caplog.at_level(level, "ppl"):
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=3)
        pm.Normal("y", effects, observed=[0.1, -0.2, 0.3])
        pm.Normal("w", pm.Bernoulli("z", 0.5), observed=0.2)
        pm.sample(progressbar=progressbar, random_seed=1, **SHORT)
    shown = capsys.readouterr().err
    for line in ("Reparameterising 'effects'", "Marginalised 'z'"):
        assert (shown.count(line), caplog.text.count(line)) == (printed, logged)


@pytest.mark.parametrize("slip, meant", [("chian", "chains"), ("seed", "random_seed")])
def test_a_misspelt_keyword_gets_the_right_one(regression, slip, meant):
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
        pm.sample(**{slip: 2})


def test_absent_arviz_is_reported_before_any_draw(regression, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    draws = []
    with pytest.raises(ImportError, match="pip install"):
        pm.sample(return_inferencedata=True, callback=lambda trace, draw: draws.append(draw))
    assert not draws


def test_a_trace_loads_while_the_open_model_holds_new_rows(regression, tmp_path):
    trace = pm.sample(progressbar=False, random_seed=1, **SHORT)
    path = pm.save_trace(trace, tmp_path / "fit")
    pm.set_data({"x": [4.0, 5.0]})
    loaded = pm.load_trace(path)
    assert_array_equal(loaded["b"], trace["b"])
    assert pm.sample_posterior_predictive(loaded)["y"].shape == (20, 2)


def test_plotting_a_prior_check_names_the_keyword(regression):
    with pytest.raises(ValueError, match='group="prior"'):
        pm.plot_ppc(pm.sample_prior_predictive(5, random_seed=1))


@pytest.mark.parametrize("function", ["summary", "sample_posterior_predictive"])
def test_a_model_in_place_of_a_trace_is_named(regression, function):
    with pytest.raises(TypeError, match="got a Model"):
        getattr(pm, function)(regression)
