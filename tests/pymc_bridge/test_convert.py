import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.pymc import FAMILIES, OPERATIONS, ConversionError, convert
from tests.pymc_bridge.agreement import assert_same_density

pm = pytest.importorskip("pymc")
pytensor = pytest.importorskip("pytensor")
pt = pytensor.tensor


def regression():
    with pm.Model(coords={"county": ["a", "b"], "row": range(3)}) as source:
        county = pm.Data("county_of", [0, 1, 1], dims="row")
        level = pm.Normal("level", dims="county", initval=[0.5, -1.0])
        sigma = pm.HalfNormal("sigma")
        mu = pm.Deterministic("mu", level[county], dims="row")
        pm.Potential("pull", -(level.sum() ** 2))
        pm.Normal("y", mu, sigma, observed=pm.Data("seen", [0.1, 0.7, 1.2], dims="row"), dims="row")
    return source


def test_names_labels_and_data_are_kept():
    model = assert_same_density(regression())
    assert [x.name for x in model.free_RVs] == ["level", "sigma_log__"]
    assert [x.name for x in model.potentials] == ["pull"]
    assert model.coords["county"] == ("a", "b")
    assert model.dims == {x: ("row",) for x in ("county_of", "seen", "mu", "y")} | {
        "level": ("county",)
    }
    ppl.set_data({"county_of": [1, 0], "seen": [2.0, 3.0]}, model)
    expected = stats.norm.logpdf([2.0, 3.0], [-1.0, 0.5]).sum()
    assert model["y"].logp(level=[0.5, -1.0], sigma=1.0) == pytest.approx(expected)


def test_lengths_follow_the_data_or_refuse_to_change():
    with pm.Model() as source:
        x, z = pm.Data("x", [1.0, 2.0]), pm.Data("z", [1.0, 2.0])
        pm.Deterministic("mean", (pm.Normal("a") * x + pt.ones(x.shape[0])).sum() / x.shape[0])
        pm.Normal("each", shape=z.shape[0])
    model = convert(source)
    ppl.set_data({"x": [1.0, 2.0, 6.0]}, model)
    assert model["mean"].eval({model["a"]: 2.0}) == 7
    with pytest.raises(ValueError, match="'z' cannot take this value"):
        ppl.set_data({"z": [1.0, 2.0, 6.0]}, model)


@pytest.mark.filterwarnings("ignore")
def test_labelled_tensors():
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(4), "a": range(2), "b": range(3)}) as source:
        x = pmd.Data("x", np.arange(12.0).reshape(3, 4) / 9, dims=("b", "row"))
        scale = pmd.HalfNormal("scale", dims="a")
        slope = pmd.Normal("slope", pmd.Normal("level", dims="b"), scale, dims=("a", "b"))
        share = pmd.Dirichlet("share", pmd.as_xtensor(np.ones(2), dims=("a",)), core_dims="a")
        effect = pmd.ZeroSumNormal("effect", core_dims="row", dims="row")
        mu = pmd.Deterministic("mu", (slope.dot(x) * share).sum("a") + effect)
        pmd.Normal("y", mu, scale.isel(a=0), observed=x.isel(b=1))
    model = assert_same_density(source)
    assert type(model["slope"].distribution) is ppl.Normal and model["slope"].dims == ("a", "b")


def test_nothing_is_compiled(monkeypatch):
    from pytensor.link.c.basic import CLinker

    def refuse(*args, **kwargs):
        pytest.fail("PyTensor was asked to compile")

    with regression() as source:
        pm.GARCH11("series", source["sigma"], 0.1, 0.2, 1.0, steps=3)
        pm.MvNormal("vector", 0, source["sigma"] * np.eye(2), shape=(3, 2))
    monkeypatch.setattr(CLinker, "compile_cmodule", refuse)
    monkeypatch.setattr(type(pytensor.function([], [])), "__init__", refuse)
    assert "series" in convert(source)


class Cube(pytensor.graph.Op):
    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] ** 3)


def cubic():
    with pm.Model() as source:
        pm.Normal("y", Cube()(pm.Normal("x")), observed=1.0)
    return source


def test_an_unknown_operation_is_named_and_can_be_added(monkeypatch):
    with pytest.raises(ConversionError, match=r"'y' .* operation Cube is unknown"):
        convert(cubic())
    monkeypatch.setitem(OPERATIONS, Cube, lambda op, x: x**3)
    assert convert(cubic())["y"].logp(x=2.0) == pytest.approx(stats.norm.logpdf(1, 8))


def test_a_wrong_operation_is_caught(monkeypatch):
    monkeypatch.setitem(OPERATIONS, Cube, lambda op, x: x**2)  # right at the start, x = 0
    with pytest.raises(ConversionError, match=r"'y' .* rule for the operation Cube"):
        convert(cubic())
    assert "y" in convert(cubic(), check=False)


def test_a_wrong_deterministic_is_caught(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "Tanh", lambda op, x: x)
    with pm.Model(), pytest.raises(ConversionError, match=r"'d' .* operation Tanh"):
        pm.Deterministic("d", pt.tanh(pm.Normal("x")))
        convert()


@pytest.mark.parametrize("data", [0.5, 4000.0])
def test_a_wrong_family_is_caught(monkeypatch, data):
    monkeypatch.setitem(FAMILIES, "LaplaceRV", lambda op, shape, mu, b: ppl.Logistic.dist(mu, b))
    with pm.Model(), pytest.raises(ConversionError, match=r"'y' .* translation of LaplaceRV"):
        pm.Laplace("y", pm.Normal("x"), 1, observed=data)
        convert()


def test_rounding_in_pymc_is_no_mismatch():
    x = np.linspace(-900, 900, 40)
    with pm.Model():
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=np.arange(40) % 2)
        assert type(convert()["y"].distribution) is ppl.Bernoulli


def test_what_cannot_be_converted_is_named():
    with pm.Model(), pytest.raises(ConversionError, match=r"'noisy' .* NormalRV"):
        pm.Deterministic("noisy", pm.Normal("x") + pt.sin(pm.Normal.dist()))
        convert()
    with pm.Model(), pytest.raises(ConversionError, match=r"'part' .* depends on 'k'"):
        pm.Potential("part", pm.Normal("x", shape=3)[: pm.Binomial("k", 3, 0.5)].sum())
        convert()
    with pytest.raises(TypeError, match=r"pymc\.Model, not a ppl"):
        convert(ppl.Model())


def test_a_variable_whose_prior_is_in_its_step_method_is_refused(monkeypatch):
    from pymc.step_methods.compound import BlockedStep, Competence

    class Trees(BlockedStep):
        @staticmethod
        def competence(var, has_grad):
            return Competence.IDEAL if var.name == "forest" else Competence.INCOMPATIBLE

    with pm.Model() as source:
        for name in "other", "forest":
            pm.CustomDist(name, logp=pt.zeros_like, shape=3, initval=np.zeros(3))
    assert "forest" in convert(source)
    home = pm.sampling.mcmc if hasattr(pm.sampling.mcmc, "STEP_METHODS") else pm
    monkeypatch.setattr(home, "STEP_METHODS", [*home.STEP_METHODS, Trees])
    with pytest.raises(ConversionError, match=r"'forest' .* own step method, Trees"):
        convert(source)


def test_conversions_in_two_threads_leave_the_flags_of_pytensor(monkeypatch):
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))

    def rule(op, x):
        if first_began.is_set():
            second_began.set()
            first_ended.wait(10)
        else:
            first_began.set()
            second_began.wait(0.5)  # in vain, unless the two overlap
        return x**3

    monkeypatch.setitem(OPERATIONS, Cube, rule)
    models = cubic(), cubic()
    with pytensor.config.change_flags(mode="FAST_RUN"), ThreadPoolExecutor(2) as pool:
        first = pool.submit(convert, models[0], check=False)
        first_began.wait(10)
        second = pool.submit(convert, models[1], check=False)
        first.result()
        first_ended.set()
        second.result()
        assert pytensor.config.mode == "FAST_RUN"


def test_a_translated_density_pickles_and_follows_an_intervention():
    with pm.Model() as source:
        mu = pm.Deterministic("mu", 2 * pm.Dirichlet("w", np.ones(2))[0])
        pm.CustomDist("y", mu, logp=lambda y, mu: -((y - mu) ** 2), observed=3.0)
    model = pickle.loads(pickle.dumps(convert(source)))
    assert model["y"].logp(w=[0.25, 0.75]) == pytest.approx(-6.25)
    assert ppl.do(model, {"mu": 1.0})["y"].logp(w=[0.25, 0.75]) == pytest.approx(-4)
