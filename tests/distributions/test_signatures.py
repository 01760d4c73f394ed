import inspect
import pickle
import pydoc
import runpy
import typing
from pathlib import Path

import pytest

import ppl as pm

VALUES = [getattr(pm.distributions, name) for name in pm.distributions.__all__]
FAMILIES = [x for x in VALUES if isinstance(x, type) and issubclass(x, pm.Distribution)]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_a_signature_has_the_parameters_of_the_family(family):
    own = list(
        inspect.signature(family.parametrise).parameters if family.parametrise else family.domains
    )
    call, dist = (list(inspect.signature(f).parameters) for f in (family, family.dist))
    assert call[: 1 + len(own)] == ["name", *own]
    assert {"observed", "dims", "shape"} <= set(call)
    assert dist[: len(own)] == own
    assert "shape" in dist and not {"name", "observed", "dims"} & set(dist)


def test_help_shows_the_parameters_and_the_keywords_that_a_family_adds():
    assert "Gamma(name: 'str', alpha" in pydoc.plain(pydoc.render_doc(pm.Gamma))
    assert "compute_corr" in inspect.signature(pm.LKJCholeskyCov).parameters
    assert {"along", "init_dist"} <= set(inspect.signature(pm.AR).parameters)


def test_a_subclass_with_its_own_init_has_that_signature():
    class Rayleigh(pm.Continuous):
        def __init__(self, scale, *args, **kwargs):
            super().__init__(*args, **kwargs)

    assert list(inspect.signature(Rayleigh).parameters)[:3] == ["name", "scale", "observed"]


def test_dist_can_be_pickled_and_overridden():
    class Standard(pm.Normal):
        @classmethod
        def dist(cls):
            return super().dist(0, 1)

    assert type(Standard.dist()) is Standard
    assert type(pickle.loads(pickle.dumps(pm.Gamma.dist))(1, 2)) is pm.Gamma


def test_the_stub_for_editors_is_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "write_stub.py"))
    assert tool["STUB"].read_text("utf-8") == tool["stub"](), "run tools/write_stub.py"


@pytest.mark.parametrize(
    "name",
    ["sample", "sample_smc", "find_MAP", "sample_prior_predictive", "sample_posterior_predictive"],
)
def test_the_overload_that_editors_show_has_the_real_arguments(name):
    def listed(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    function = inspect.unwrap(getattr(pm, name))
    assert listed(typing.get_overloads(function)[0]) == listed(function)
