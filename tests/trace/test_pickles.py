"""Pickled traces of each release open whole. `pickles/write.py` made the samples."""

import copy
import dataclasses
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl as pm
from ppl.compat.theano import ifelse, shared
from ppl.graph import Placeholder
from tests.trace.pickles.write import X, Y, readings, regression

FOLDER = Path(__file__).with_name("pickles")
SAMPLES = sorted(FOLDER.glob("*/*.pickle"))
each_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda x: f"{x.parent.name}/{x.stem}")


@each_sample
def test_a_sample_reads_as_it_did_when_it_was_written_and_after_pickling_again(path):
    with np.load(path.with_name("expected.npz")) as saved:
        prefix = f"{path.stem}/"
        expected = {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
    trace = pickle.loads(path.read_bytes())
    for found in map(readings, [trace, pickle.loads(pickle.dumps(trace))]):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            if key.startswith(("log_likelihood", "loo", "summary")):
                np.testing.assert_allclose(found[key], value, rtol=1e-9, err_msg=key)
            else:
                np.testing.assert_array_equal(found[key], value, err_msg=key)


@pytest.mark.parametrize("release", ["b943c04", "version-1"])
def test_a_sample_has_its_labels_and_likelihood_and_predicts(release):
    trace = pickle.loads((FOLDER / release / "predictions.pickle").read_bytes())
    assert list(trace.posterior["mu"]["day"]) == list(pd.date_range("2020-02-27", periods=5))
    exact = stats.norm(trace.array("mu"), trace.array("sigma")[..., None]).logpdf(Y)
    np.testing.assert_allclose(trace.log_likelihood["y"], exact)
    with regression():
        drawn = pm.sample_posterior_predictive(trace[5:], var_names=["mu"])
    np.testing.assert_allclose(drawn["mu"], trace[5:]["mu"])


@each_sample
def test_a_pickle_names_nothing_of_ppl_but_the_trace(path):
    trace = pickle.loads(path.read_bytes())
    trace.origin = dataclasses.replace(trace.origin, likelihood=trace.origin.snapshot())
    assert set(re.findall(rb"ppl\.[a-z_.]+", pickle.dumps(trace))) == {b"ppl.trace.trace"}


def test_a_later_version_is_refused_with_the_reason(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ppl.trace.pickling.VERSION", 1000)
        data = pickle.dumps(pm.Trace({"a": [[1.0]]}))
    with pytest.raises(pickle.UnpicklingError, match="by a later ppl"):
        pickle.loads(data)


def test_a_copy_keeps_a_likelihood_that_does_not_pickle_and_the_users_attributes():
    with pm.Model() as model:
        pm.Normal("y", pm.as_op(lambda k: k * X)(pm.Normal("k")), 1, observed=Y)
    trace = pm.Trace({"k": [[2.0]]}, model=model)
    trace.note = "first try"
    copied = copy.deepcopy(trace)
    np.testing.assert_allclose(copied.log_likelihood["y"][0, 0], stats.norm(2 * X).logpdf(Y))
    assert copied.note == pickle.loads(pickle.dumps(trace)).note == "first try"


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_predictive_draws_pickle_in_any_protocol(protocol):
    with regression():
        drawn = pm.sample_prior_predictive(3, random_seed=1)
    again = pickle.loads(pickle.dumps(drawn, protocol))
    np.testing.assert_array_equal(again["y"], drawn["y"])
    assert again.prior["b"].equals(drawn.prior["b"])


def test_a_new_process_knows_the_operations_of_the_bridge_and_the_stand_ins():
    z = Placeholder("z")
    data = pickle.dumps([special.hyp2f1(1, 1, 2, z), ifelse(shared(True), z, 2 * z)])
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", code], input=data, check=True)
