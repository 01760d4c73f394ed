import importlib
import inspect
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ppl as pm
from ppl.common.spellings import MISSING, OLD_KEYWORDS, OLD_MODULES, OLD_NAMES

pytestmark = pytest.mark.filterwarnings("ignore:.*may be unreliable")
QUICK = {"tune": 100, "random_seed": 3, "progressbar": False, "compute_convergence_checks": False}


def test_the_table_points_at_what_exists():
    for name, meanings in OLD_KEYWORDS.items():
        parameters = inspect.signature(getattr(pm, name)).parameters
        is_open = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for meaning in meanings.values():
            assert not isinstance(meaning, str) or meaning in parameters or is_open, (name, meaning)
    for old, new in OLD_NAMES.items():
        assert old in vars(pm) or getattr(pm, old) is operator.attrgetter(new)(pm)
    for path in OLD_MODULES:
        assert importlib.import_module(f"ppl.{path}") is operator.attrgetter(path)(pm)
    assert [name for name in MISSING if hasattr(pm, name)] == ["glm"]  # not pm.glm.glm


def test_old_keywords_of_sample_give_the_same_draws(fit):
    with fit[0]:
        old = pm.sample(20.0, njobs=1, nchains=2, nuts_kwargs={"target_accept": 0.97}, **QUICK)
        nested = pm.sample(20, chains=2, step_kwargs={"nuts": {"target_accept": 0.97}}, **QUICK)
        new = pm.sample(20, cores=1, chains=2, target_accept=0.97, **QUICK)
        default = pm.sample(20, chains=2, target_accept=0.8, **QUICK)
    np.testing.assert_array_equal(old["s"], new["s"])
    np.testing.assert_array_equal(nested["s"], new["s"])
    assert not np.array_equal(new["s"], default["s"])


def test_two_spellings_of_one_argument_are_refused(fit):
    with pytest.raises(TypeError, match="'cores' twice, once as the older 'njobs'"):
        pm.sample(njobs=1, cores=2, model=fit[0])
    with pytest.raises(ValueError, match="only backend='matplotlib'"):
        pm.plot_trace(fit[1], backend="bokeh")


def test_a_keyword_without_effect_says_so(fit, caplog):
    pm.waic(fit[1], progressbar=True)
    assert "waic: progressbar has no effect" in caplog.text


def test_a_missing_name_says_what_to_use():
    with pytest.raises(AttributeError, match=r"does not provide it\. Use pm\.loo or pm\.waic"):
        pm.stats.dic  # noqa: B018
    with pytest.raises(AttributeError, match="Did you mean 'HalfNormal'"):
        pm.Halfnormal  # noqa: B018


def test_a_function_is_one_object_by_every_path_and_pickles():
    for name in OLD_KEYWORDS:
        function = getattr(pm, name)
        assert getattr(importlib.import_module(function.__module__), name) is function
        assert hasattr(function, "__wrapped__"), f"{name} lacks @old_keywords"
    for function in (pm.sample, pm.traceplot, pm.stats.hpd):
        assert pickle.loads(pickle.dumps(function)) is function


def test_sample_ppc_takes_variables(fit):
    model, trace = fit
    drawn = pm.sample_ppc(trace, samples=7, model=model, vars=[model.s])
    np.testing.assert_array_equal(drawn["s"], trace["s"][:7])


def test_summary_answers_to_the_labels_of_each_year(fit):
    trace = fit[1]
    low, high = pm.hdi(trace["a"][:, 1], 0.89).round(3)
    oldest = pm.df_summary(trace, varnames=["a"], alpha=0.11)
    assert list(oldest.round(3).loc["a__1", ["hpd_5.5", "hpd_94.5"]]) == [low, high]
    assert "hpd_5.5%" in pm.summary(trace, credible_interval=0.89).columns
    today = pm.summary(trace)
    pd.testing.assert_series_equal(today["hpd_3%"], today["hdi_3%"])
    pd.testing.assert_series_equal(today.Rhat, today["r_hat"])
    with pytest.raises(KeyError):
        today["hpd_2.5"]  # another interval than the table has
    today.loc["s", "mean"] = 7
    assert pickle.loads(pickle.dumps(today)).loc["s", "mean"] == 7


def test_old_comparisons_are_deviances(fit, caplog):
    model, trace = fit
    pointwise = stats.norm(trace["a"].sum(1)[:, None], trace["s"][:, None]).logpdf(
        model.y.observations.eval()
    )
    deviance = -2 * (np.log(np.exp(pointwise).mean(0)) - pointwise.var(0)).sum()
    assert pytest.approx(deviance) == pm.waic(trace, model).WAIC
    for table in (pm.compare({model: trace}), pm.compare([trace], [model])):
        assert table.loc[0, "WAIC"] == pytest.approx(deviance)
    with pytest.raises(KeyError):
        pm.compare({"only": trace}, ic="waic")["WAIC"]  # on the log scale
    assert pytest.approx(deviance) == pm.waic(trace, pm.Model()).WAIC
    assert "another model" in caplog.text


def test_old_plot_keywords(fit):
    trace = fit[1]
    assert pm.plots.traceplot(trace=trace, varnames=["s"]).shape == (1, 2)
    ax = pm.plot_posterior(trace["s"], alpha_level=0.2, kde_plot=False, text_size=7)
    assert "80% HDI" in [text.get_text() for text in ax.texts]
    assert ax[0] is ax and np.ravel(ax).shape == (1,) and not np.iterable(ax)
    assert not ax.collections  # bars, and no shaded curve
    axes = pm.forestplot(trace, varnames=["a"], alpha=0.11, rhat=True)
    assert [ax.get_title() for ax in axes] == ["89% HDI", "r_hat"]


def test_find_map_takes_a_scipy_function():
    with pm.Model():
        pm.Binomial("y", 9, pm.Beta("p", 1, 1), observed=6)
        assert pm.find_MAP(fmin=optimize.fmin_powell)["p"] == pytest.approx(2 / 3, abs=1e-5)


def test_small_functions(fit):
    trace = fit[1]
    expected = np.cov(np.column_stack([trace["a"], np.log(trace["s"])]).T)
    np.testing.assert_allclose(pm.trace_cov(trace), expected)
    for name, advice in ("Point", "a dict"), ("quantiles", "np.percentile"):
        with pytest.raises(AttributeError, match=f"Use {advice}"):
            getattr(pm, name)


def test_dist_math_writes_a_binomial():
    from ppl.distributions.dist_math import binomln, bound, logpow

    k = np.arange(-1, 6)
    logp = bound(binomln(4, k) + logpow(0.3, k) + logpow(0.7, 4 - k), k >= 0, k <= 4)
    np.testing.assert_allclose(logp.eval(), stats.binom(4, 0.3).logpmf(k))


def test_a_step_takes_the_variables_in_an_expression(fit):
    model = fit[0]
    step = pm.Metropolis(vars=[pm.math.stack(model.s, 1 - model.s)], model=model)
    assert [variable.name for variable in step.vars] == ["s"]


def test_smc_as_a_step_leaves_the_evidence_on_the_model():
    with pm.Model() as model:
        pm.Binomial("y", 9, pm.Beta("p", 1, 1), observed=6)
        assert len(pm.sample(1500, step=pm.SMC(), random_seed=1, progressbar=False)) == 1500
    assert model.marginal_likelihood == pytest.approx(1 / 10, rel=0.06)


def test_leaving_out_an_absent_variable_only_warns(fit, caplog):
    assert list(pm.summary(fit[1], ["~mu", "~a"]).index) == ["s"]
    assert "leaves out 'mu'" in caplog.text
