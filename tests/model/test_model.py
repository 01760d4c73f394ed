import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import autograd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm
from ppl.model import registry as inventory


def names(variables):
    return [variable.name for variable in variables]


@pytest.fixture
def globe():
    with pm.Model() as model:
        pm.Binomial("y", n=9, p=pm.Beta("p", 1, 1), observed=6)
    return model


def test_members(globe):
    assert globe.p is globe["p"] is globe.named_vars["p"]
    assert names(globe.free_RVs) == names(globe.vars) == ["p_logodds__"]
    assert names(globe.deterministics) == ["p"]
    assert names(globe.unobserved_RVs) == ["p_logodds__", "p"]
    assert globe.observed_RVs == [globe.y]
    assert globe.p.transformed in globe.free_RVs and globe.y not in globe.free_RVs
    assert globe.unobserved_RVs.index(globe.p) == 1
    assert globe.test_point == {"p_logodds__": 0.0}
    assert globe.p.tag.test_value == 0.5 and globe.y.eval() == 6
    assert globe.p.random(size=3).shape == (3,)
    with pytest.raises(KeyError, match="nope"):
        globe["nope"]
    assert not hasattr(globe, "nope")


def test_logp_takes_either_name(globe):
    likelihood, jacobian = stats.binom.logpmf(6, 9, 0.3), np.log(0.3 * 0.7)
    for point in ({"p": 0.3}, {"p_logodds__": special.logit(0.3)}, {globe.p: 0.3}):
        assert_allclose(globe.logp(point), likelihood + jacobian)
        assert_allclose(globe.logp_nojac(point), likelihood)
        assert_allclose(globe.y.logp(point), likelihood)
        assert_allclose(globe.p.transformed.logp(point), jacobian)
        assert_allclose(globe.dlogp()(point), [7 - 11 * 0.3])
        assert_allclose(globe.dlogp_nojac()(point), [6 - 9 * 0.3])
        assert_allclose(globe.dict_to_array(point), [special.logit(0.3)])
    assert_allclose(globe.logp(p=0.3), likelihood + jacobian)
    assert_allclose(globe.logpt.eval(), globe.logp())
    assert globe.logp(p=1.5) == -np.inf


def test_bad_points_are_refused():
    with pm.Model() as model:
        pm.Flat("a", shape=3)
        pm.Poisson("k", 2)
        pm.Dirichlet("w", np.ones(3))
    good = {"a": np.zeros(3), "k": 1, "w": [0.2, 0.3, 0.5]}
    assert np.isfinite(model.logp(good))
    assert model.logp(good | {"w": [0.2, 0.3, 0.9]}) == -np.inf
    with pytest.raises(ValueError, match="no value for 'a'"):
        model.logp({"k": 1, "w": good["w"]})
    with pytest.raises(ValueError, match=r"'a' has shape \(3,\).*\(2,\)"):
        model.logp(good | {"a": [1, 2]})
    with pytest.raises(ValueError, match="'k' is discrete"):
        model.logp(good | {"k": 1.5})


def test_autograd_differentiates_logp_array():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 2)
        pm.Normal("z", pm.Poisson("k", 1.0), 0.5, shape=2)
        pm.Poisson("y", rate, observed=[1, 4])
    x = np.array([0.3, 2.0, 1.0, -1.0])
    assert_allclose(model.logp_array(x), model.logp(model.array_to_dict(x)))
    assert_allclose(autograd.grad(model.logp_array)(x), [8 - 4 * np.exp(0.3), 0, 4, 12])
    assert_allclose(autograd.hessian(model.logp_array)(x), np.diag([-4 * np.exp(0.3), 0, -4, -4]))
    assert_allclose(model.dlogp(["z", rate])(model.array_to_dict(x)), [4, 12, 8 - 4 * np.exp(0.3)])


def test_check_test_point(globe):
    assert globe.check_test_point().to_dict() == {"p_logodds__": -1.39, "y": -1.81}


def test_deterministic_and_potential():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        square = pm.Deterministic("square", x**2)
        pm.Potential("penalty", -3 * square)
    assert_allclose(model.logp(x=[1, 2]), stats.norm.logpdf([1, 2]).sum() - 15)
    assert_allclose(model.fn(square)(x=[1, 2]), [1, 4])


def test_reentering_adds_variables_and_drops_the_compiled_density(globe):
    density = globe.density()
    assert globe.density() is density
    with globe:
        pm.Normal("extra")
    assert globe.density().size == 2
    assert_allclose(density.logp(np.zeros(1)), stats.binom.logpmf(6, 9, 0.5) + np.log(0.25))


def test_nested_and_subclassed_models():
    class Shift(pm.Model):
        def __init__(self, centre, name="", model=None):
            super().__init__(name, model)
            self.Var("x", pm.Normal.dist(centre, 1))
            pm.Deterministic("twice", 2 * self.x)

    with pm.Model() as outer:
        centre = pm.HalfNormal("centre")
        inner = Shift(centre, name="sub")
        with pm.Model("other"):
            pm.Normal("x")
    assert names(outer.free_RVs) == ["centre_log__", "sub_x", "other_x"]
    assert inner["x"] is inner.x is outer.sub_x and names(inner.deterministics) == ["sub_twice"]
    assert_allclose(inner.x.logp(centre=2, sub_x=1), stats.norm.logpdf(1, 2))
    assert Shift(3.0).test_point == {"x": 3.0}


def test_each_thread_has_its_own_model():
    barrier = threading.Barrier(2, timeout=30)

    def build(name):
        with pm.Model() as model:
            barrier.wait()
            pm.Normal(name)
            barrier.wait()
        return list(model.named_vars)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(build, "ab")) == [["a"], ["b"]]


@pytest.mark.parametrize("declare", [pm.Normal, pm.Deterministic, pm.Potential, pm.Data])
def test_declaration_needs_a_model_and_a_new_name(declare):
    with pytest.raises(TypeError, match=r"'lonely'.*pm.Model"):
        declare("lonely", 1.0)
    with pm.Model() as model:
        pm.HalfNormal("s")
        for name in ("s", "s_log__"):
            with pytest.raises(ValueError, match=f"'{name}' already exists"):
                declare(name, 1.0)
    assert list(model.named_vars) == ["s_log__", "s"]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: pm.Normal("new", 2 * x),
        lambda x: pm.Normal("new", observed=x),
        lambda x: pm.Normal("new", initval=x),
        lambda x: pm.Deterministic("new", x + 1),
        lambda x: pm.Potential("new", x),
    ],
)
def test_variable_of_another_model_is_refused(use):
    with pm.Model():
        stale = pm.Normal("a")
    with pm.Model() as model:
        pm.Normal("a")
        with pytest.raises(ValueError, match=r"'new'.*'a'.*another model"):
            use(stale)
    assert list(model.named_vars) == ["a"]


def test_dims_give_shapes_and_are_checked():
    with pm.Model(coords={"g": ["a", "b", "c"]}) as model:
        x = pm.HalfNormal("x", dims="g")
        pm.Normal("y", x, observed=np.zeros((2, 3)), dims=("row", "g"))
        with pytest.raises(ValueError, match=r"'z'.*'h' has no length"):
            pm.Normal("z", dims="h")
        with pytest.raises(ValueError, match=r"'z'.*'g' has length 3"):
            pm.Normal("z", observed=np.zeros((2, 4)), dims=("new", "g"))
        with pytest.raises(ValueError, match=r"'z'.*dims"):
            pm.Deterministic("z", x.sum(), dims="g")
        with pytest.raises(ValueError, match="other labels"):
            model.add_coord("g", [1, 2, 3])
    assert x.shape == (3,)
    assert model.dims == {"x": ("g",), "y": ("row", "g")}
    assert model.coords == {"g": ("a", "b", "c"), "row": range(2)}


def test_limits_are_refused_before_allocating(monkeypatch):
    with pm.Model() as model:
        x = pm.Normal("x", shape=(10**6, 1))
        with pytest.raises(ValueError, match=r"'huge'.*limit"):
            pm.Normal("huge", shape=(10**6, 10**6))
        with pytest.raises(ValueError, match=r"'outer'.*limit"):
            pm.Deterministic("outer", x * x.T)
        with pytest.raises(ValueError, match=r"'summed'.*limit"):
            pm.Potential("summed", (x * x.T).sum())
        with pytest.raises(ValueError, match=r"'x'.*limit"):
            pm.sample_prior_predictive(10**6)
        monkeypatch.setattr(inventory, "MAX_GRAPH_NODES", 100)
        with pytest.raises(ValueError, match=r"'long'.*operations.*pm.scan"):
            pm.Potential("long", sum(x[i] for i in range(100)))
    assert list(model.named_vars) == ["x"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_model_is_whole_and_separate(clone):
    with pm.Model(coords={"g": [1, 2]}) as model:
        level = pm.Uniform("level", 0, pm.HalfNormal("top"), dims="g")
        for i in range(400):
            level = pm.Deterministic(f"level{i}", 0.99 * level + 0.1)
        pm.Exponential("y", level * pm.Data("x", [1.0, 2.0]), observed=[1.0, None])
    expected = model.logp()
    other = clone(model)
    assert other.logp() == expected and other.top.model is other
    with other:
        pm.set_data({"x": [3.0, 4.0]})
        pm.Normal("more", other.level399)
    assert other.logp() != expected == model.logp()


def test_text_html_and_diagram_keep_names_as_text():
    name = '<b>"a:b"</b> \\N &lt;'
    with pm.Model() as model:
        mu = pm.Deterministic("mu", pm.HalfNormal(name, 2) * pm.Data("x", [1.0, 2.0]))
        pm.Normal("y", mu, 1, observed=[1, 2])
    assert "y ~ Normal(mu=mu, sigma=1)  [shape (2,), observed]" in repr(model)
    assert "<b>" not in model._repr_html_() and "&lt;b&gt;" in model._repr_html_()
    source = pm.model_to_graphviz(model).source
    assert r'"<b>\"a:b\"</b> \\N &amp;lt;\n~\nHalfNormal"' in source
    edges = {line.strip() for line in source.splitlines() if "->" in line}
    assert edges == {"v0 -> v2", "v1 -> v2", "v2 -> v3"}


def test_a_graph_that_will_compile_slowly_is_warned_of_once(caplog):
    with pm.Model():
        total = step = pm.Normal("step")
        for lap in range(4):
            for _ in range(2000):
                total = total + step
            pm.Deterministic(f"lap {lap}", total)
            assert caplog.text.count("slow to compile") == (lap >= 2)
