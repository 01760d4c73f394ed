import numpy as np
import pytest

import ppl as pm
from benchmarks.models import ode
from ppl.steps.modes import strategy


class Searched(Exception):
    pass


def test_tops_in_the_neck_of_a_funnel_are_not_weighed_against_a_minor_mode(monkeypatch):
    """One subject's rates can be swapped, with a volume of 0.4. All chains once started there."""

    def stop(plan, found, *_):  # weighing the tops would take another half minute
        raise Searched(plan.joint.layout.split(found.tops.points[0]))

    monkeypatch.setattr(strategy, "choose_strategy", stop)
    with pm.Model(), pytest.raises(Searched) as searched:
        ode.two_compartments(pm, ode.kinetics_data(np.random.default_rng(0)) | {"rtol": 1e-6})
        pm.explain()
    top = searched.value.args[0]
    # The data were simulated with these medians, and spreads of 0.3.
    assert abs(top["logs"] - np.log([1, 5, 30])).max() < 1.2
    assert abs(top["tau_log__"] - np.log(0.3)).max() < 1
