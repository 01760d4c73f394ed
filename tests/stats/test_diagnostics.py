import pickle
import sys

import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from tests.arviz_lines import IS_EARLY, early_arviz
from tests.stats.chains import any_chains, autoregressive

CASES = [
    *[("rhat", {"method": m}) for m in ("rank", "split", "folded", "z_scale", "identity")],
    *[("ess", {"method": m}) for m in ("bulk", "tail", "mean", "sd", "median", "mad", "folded")],
    ("ess", {"method": "identity", "relative": True}),
    ("ess", {"method": "tail", "prob": 0.2}),
    ("ess", {"method": "quantile", "prob": 0.3}),
    ("ess", {"method": "local", "prob": (0.2, 0.6)}),
    *[("mcse", {"method": m}) for m in ("mean", "sd", "median")],
    ("mcse", {"method": "quantile", "prob": 0.9}),
]


@pytest.fixture(autouse=True)
def arviz_without_numba(monkeypatch):
    # Its numba variance loses precision far from zero, and takes seconds to compile.
    if IS_EARLY:
        monkeypatch.setattr(az.Numba, "numba_flag", False)


@early_arviz
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "options"), CASES)
@given(values=any_chains())
def test_agrees_with_arviz(name, options, values):
    expected = [getattr(az, name)(values[..., i], **options) for i in range(3)]
    assert_allclose(getattr(pm, name)(values, **options), expected, rtol=1e-6)


@early_arviz
@given(any_chains(), st.floats(0.05, 0.99))
def test_hdi_agrees_with_arviz(values, prob):
    assert_allclose(pm.hdi(values, prob), az.hdi(values, prob), rtol=1e-12)


@early_arviz
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(any_chains(), st.sampled_from(["mean", "median"]))
def test_summary_agrees_with_arviz(values, focus):
    data = {"a": values, "s": values[..., 0]}
    ours = pm.summary(data, round_to="none", stat_focus=focus)
    theirs = az.summary(data, round_to="none", stat_focus=focus)
    assert (list(ours.index), list(ours)) == (list(theirs.index), list(theirs))
    assert_allclose(ours, theirs, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("phi", [-0.5, 0.0, 0.9])
def test_ess_of_an_autoregression(phi):
    values = autoregressive(phi, (4, 100_000))
    assert_allclose(pm.ess(values), values.size * (1 - phi) / (1 + phi), rtol=0.08)
    assert_allclose(pm.autocorr(values[0])[:4], phi ** np.arange(4), atol=0.03)


def test_batches_do_not_mix_up_parameters():
    data = {
        "first": autoregressive(0.1, (2, 2000)),
        "wide": autoregressive(0.5, (2, 2000, 7, 5)),
        "shorter": autoregressive(0.9, (3, 50, 2)),
    }
    sizes = pm.ess(data)
    for name, values in data.items():
        for place in np.ndindex(values.shape[2:]):
            assert_allclose(sizes[name][place], az.ess(values[(..., *place)]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draws", [1, 2, 3, 4, 5, 7, 40])
@pytest.mark.parametrize("chains", [1, 2])
def test_degenerate_draws_give_a_number_or_nan(chains, draws):
    noise = autoregressive(0, (chains, draws))
    gap, infinite = noise.copy(), noise.copy()
    gap[0, 0], infinite[0, 0] = np.nan, np.inf
    data = {
        "noise": noise,
        "one": np.ones_like(noise),
        "flag": noise > 0,
        "gap": gap,
        "inf": infinite,
    }
    table = pm.summary(data)
    assert table.loc["one", ["mean", "hdi_3%", "hdi_97%"]].tolist() == [1, 1, 1]
    assert table.loc["gap"].isna().all()
    assert np.isnan(table.loc["one", "r_hat"])
    assert np.isfinite(table.loc["noise", "ess_bulk"]) == (draws >= 4)
    assert np.isfinite(table.loc["noise", "r_hat"]) == (draws >= 4 and chains > 1)
    for name, options in CASES:
        assert np.isnan(getattr(pm, name)(data, **options)["gap"])
    assert np.isnan(pm.summary(data, stat_focus="median").loc["gap", "median"])
    assert np.isnan(pm.geweke(data)["gap"][0, 0, 1])


def test_diagnostics_do_not_depend_on_the_scale():
    values = autoregressive(0.8, (2, 300))
    assert_allclose(pm.ess(1e-30 * values, method="mean"), pm.ess(values, method="mean"))


def test_hdi_is_the_narrowest_window():
    assert pm.hdi([0, 1, 2, 3, 10], 0.6).tolist() == [0, 3]
    assert pm.hdi(np.arange(100)).tolist() == [0, 94]
    assert pm.hdi([3, 1, 2], 1).tolist() == [1, 3]
    assert pm.hpd(np.arange(100)).tolist() == [0, 95]
    assert pm.hpd(np.arange(100), alpha=0.11).tolist() == [0, 89]
    assert pm.hdi(np.arange(300).reshape(100, 3)).tolist() == [[0, 282], [1, 283], [2, 284]]
    assert np.isnan(pm.hdi([1, np.nan, 2, 3])).all()
    assert pm.hdi([1, np.nan, 2, 9], 0.5, skipna=True).tolist() == [1, 2]


def test_hdi_of_angles_and_of_two_modes():
    normal = stats.norm.ppf(np.linspace(0.0005, 0.9995, 1999))
    angles = np.angle(np.exp(1j * (np.pi + 0.1 * normal)))
    assert_allclose(pm.hdi(angles, 0.95, circular=True), [np.pi - 0.196, 0.196 - np.pi], atol=0.01)
    modes = pm.hdi(np.concatenate([normal - 10, normal + 10]), 0.95, multimodal=True)
    assert_allclose(modes, [[-12, -8], [8, 12]], atol=0.4)


def test_geweke_allows_for_autocorrelation_and_sees_a_drift():
    scores = pm.geweke(autoregressive(0.8, (100, 2000)), intervals=1)[:, 0, 1]
    assert 0.8 < scores.std() < 1.3
    drifting = autoregressive(0, (1, 2000))[0] + 3 * (np.arange(2000) < 200)
    table = pm.geweke(drifting)
    assert table.shape == (20, 2)
    assert table[0, 1] > 10 > 3 > abs(table[-1, 1])


def test_bfmi():
    energy = autoregressive(0.7, (2, 500))
    trace = pm.Trace({"x": energy}, {"energy": energy})
    for data in (energy, trace, pm.to_inference_data(trace)):
        assert_allclose(pm.bfmi(data), az.bfmi(energy))
    with pytest.raises(ValueError, match="NUTS"):
        pm.bfmi(pm.Trace({"x": energy}))


@pytest.fixture
def trace():
    values = autoregressive(0.3, (2, 200, 3))
    labels = {"dims": {"a": "city"}, "coords": {"city": ["Oslo", "Rome", "Lima"]}}
    return pm.Trace({"a": values, "s_log__": values[..., 0], "s": np.exp(values[..., 0])}, **labels)


def test_results_for_a_trace_need_no_xarray(trace, monkeypatch):
    expected = az.rhat(trace.posterior)
    frame = expected.to_dataframe()
    monkeypatch.setitem(sys.modules, "xarray", None)
    result = pickle.loads(pickle.dumps(pm.rhat(trace)))
    assert list(result) == ["a", "s"]
    assert_allclose(result["a"].values, expected["a"].values)
    assert f"{result.s:.3f}" == f"{float(expected['s']):.3f}"
    assert_allclose(result.to_dataframe(), frame)
    assert list(result.to_dataframe().index) == list(frame.index)
    assert result.to_series()["a[Rome]"] == result["a"][1]
    assert pm.hdi(trace)["a"].shape == (3, 2)
    assert list(pm.summary(trace).index) == ["a[Oslo]", "a[Rome]", "a[Lima]", "s"]


@early_arviz
def test_results_answer_as_a_dataset(trace):
    theirs = az.hdi(trace.posterior)
    assert pm.hdi(trace.posterior).equals(theirs)
    assert pm.hdi(trace)["a"].sel(city="Rome", hdi="lower") == theirs.a[1, 0]
    assert pm.hdi(trace).max()["a"] == theirs.a.max()
    assert (pm.rhat(trace) < 1.1).all()["a"]


@early_arviz
def test_summary_options(trace):
    assert list(pm.summary(trace, kind="stats", hdi_prob=0.89)) == [
        "mean",
        "sd",
        "hdi_5.5%",
        "hdi_94.5%",
    ]
    assert pm.summary(trace).equals(az.summary(trace.posterior))
    own = pm.summary(trace, "s", stat_funcs={"top": np.max}, extend=False, round_to=1)
    assert own.to_dict() == {"top": {"s": round(trace["s"].max(), 1)}}
    several = pm.summary(trace, stat_funcs=[np.min, lambda x: {"p": x[0], "q": x[1]}])
    assert list(several)[-3:] == ["min", "p", "q"]
    assert pm.summary([1, np.nan, 3], skipna=True).loc["x", "mean"] == 2


def test_rounding_does_not_hide_a_small_parameter():
    row = pm.summary(3e-6 + 1e-7 * autoregressive(0, (2, 500))).loc["x"]
    assert_allclose(row[["mean", "sd"]], [3e-6, 1e-7], rtol=0.11)


def test_the_default_interval_can_be_changed(monkeypatch):
    monkeypatch.setattr(pm.stats.defaults, "hdi_prob", 0.5)
    assert_array_equal(pm.hdi(np.arange(100)), [0, 50])


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda x: pm.hdi(x, 94), "hdi_prob"),
        (lambda x: pm.hdi([]), "no draws"),
        (lambda x: pm.ess(x, method="quantile"), "prob"),
        (lambda x: pm.ess(x, prob=0.5), "takes no prob"),
        (lambda x: pm.rhat(x, method="best"), "method"),
        (lambda x: pm.summary(x, kind="short"), "kind"),
        (lambda x: pm.summary(x, stat_funcs=[np.sort]), "sort"),
        (lambda x: pm.geweke(x, first=0.6), "first and last"),
    ],
)
def test_bad_arguments_are_named(call, mention):
    with pytest.raises(ValueError, match=mention):
        call(autoregressive(0, (2, 20)))


def test_draws_that_are_all_infinite_have_no_rhat():
    assert np.isnan(pm.rhat(np.full((2, 10), np.inf)))
