"""Models for the tests of stores and executors, which between them use every step method."""

import multiprocessing
import os
import stat
import sys

import numpy as np

import ppl as pm

QUIET = {"random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
# Forks start sooner, but Windows has none, and the libraries of macOS do not survive them.
PROCESSES = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def assert_same(trace, expected):
    assert (trace.varnames, trace.chains) == (expected.varnames, expected.chains)
    for name in expected.varnames:
        np.testing.assert_array_equal(trace.array(name), expected.array(name), name, strict=True)
    for name in expected.stat_names:
        np.testing.assert_array_equal(trace[name], expected[name], name, strict=True)


def contents(root):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in root.rglob("*") if p.is_file()}


def for_each_file(action):
    """A stand-in for `os.fsync`, which passes over directories."""
    return lambda file: stat.S_ISDIR(os.fstat(file).st_mode) or action()


def normal(y=(1.0, 2.0, 4.0), x=(0.0, 1.0, 2.0), scale=2.0, factor=2.0):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, scale)
        pm.Deterministic("twice", factor * mu)
        pm.Normal("y", mu + np.array(x), pm.HalfNormal("sigma"), observed=list(y))
    return model


def schools():
    with pm.Model() as model:
        z = pm.Normal("z", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=5)
        pm.Normal("y", z, 10, observed=[9, -3, 7, 1, 12])
    return model


def wall():
    """Its draws diverge whatever the step size, so a run of more than a few is retried once."""
    with pm.Model() as model:
        z = pm.Normal("z", initval=1.0)
        pm.Potential("wall", pm.math.switch(z > 0, 0.0, -np.inf))
    return model


def mixed():
    with pm.Model() as model:
        means = pm.Normal("means", np.array([-1.0, 1.0]), 1, shape=2)
        label = pm.Categorical("label", [0.4, 0.6], shape=40)
        pm.Normal("y", means[label], 1, observed=np.linspace(-2, 3, 40))
        flags = pm.Bernoulli("flags", pm.Beta("p", 2, 2), shape=3)
        pm.Normal("w", flags, 1, observed=[0.2, 0.9, 1.4])
    return model


def walk():
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("s"), shape=9)
        pm.Normal("y", level, 1, observed=np.sin(np.arange(9)))
        pm.Poisson("count", 3)
    return model


def recurrence():
    with pm.Model() as model:
        decay, y = pm.Beta("decay", 2, 2), np.cos(np.arange(6))
        mean = pm.scan(lambda x, last: decay * last + x, sequences=y, outputs_info=0.0)
        pm.Normal("y", mean, 1, observed=y[::-1])
    return model


class Drifting(pm.StepMethod):
    """Keeps one number in the context, as the manual asks, and one on itself."""

    count = 0

    def initial_state(self, size):
        return {"scale": 1.0}

    def step(self, x, context):
        self.count += 1
        context.state["scale"] *= 0.999
        new = x + context.state["scale"] * (1 + self.count % 3) * context.rng.normal(size=x.size)
        return new if context.logp(new) - context.logp(x) > -context.rng.exponential() else x


def _with(build, steps):
    def case():
        with build() as model:
            return model, {"step": steps(model)}

    return case


def _propose(point, rng):
    return {"mu": point["mu"] + rng.normal()}


CASES = {
    "learnt centring": lambda: (schools(), {}),
    "summed out": lambda: (mixed(), {}),
    "walk and count": lambda: (walk(), {}),
    "scan": lambda: (recurrence(), {"init": "adapt_full"}),
    "slice and evolution": _with(
        schools, lambda m: [pm.Slice([m.mu, m.tau]), pm.DEMetropolisZ([m.z])]
    ),
    "gibbs": _with(mixed, lambda m: pm.Gibbs()),
    "discrete": _with(
        mixed,
        lambda m: [
            pm.HamiltonianMC([m.means]),
            pm.CategoricalGibbsMetropolis([m.label]),
            pm.BinaryGibbsMetropolis([m.flags]),
            pm.Metropolis([m.p]),
        ],
    ),
    "sweeps": _with(
        mixed, lambda m: [pm.Metropolis([m.label]), pm.BinaryMetropolis([m.flags]), pm.Slice()]
    ),
    "python": _with(
        normal, lambda m: [pm.MetropolisHastings([m.mu], _propose), Drifting([m.sigma])]
    ),
}
