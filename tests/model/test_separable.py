import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ppl as pm
from ppl.graph import INT, Placeholder, evaluate, ops
from ppl.graph.analysis.separable import index_guards, separate

m = pm.math
N = 12
RNG = np.random.default_rng(0)
DATA = RNG.normal(size=N)
SPARSE = RNG.normal(size=(N, N)) * (RNG.random((N, N)) < 0.12)
GROUPS = RNG.integers(-N, N, size=N)
OTHER = Placeholder("other", (N,), INT)

# Each maps a vector of N to another; `z` is the variable itself, with values 0 to 2.
OPERATIONS = [
    lambda x, z: m.tanh(x) + DATA,
    lambda x, z: x * z,
    lambda x, z: x[::-1] + x,
    lambda x, z: x[GROUPS],
    lambda x, z: x[OTHER],
    lambda x, z: x[z - 1],
    lambda x, z: x[m.clip(z, 0, 2) + np.arange(N) // 2],
    lambda x, z: x[(z + np.arange(N)) % 4 - 5],
    lambda x, z: m.concatenate([x[1:] * x[:-1], DATA[:1]]),
    lambda x, z: x.reshape(3, 4).T.reshape(-1),
    lambda x, z: (x.reshape(3, 4) - x.reshape(3, 4).max(axis=1)[:, None]).reshape(-1),
    lambda x, z: x.reshape(4, 3).cumsum(axis=1).reshape(-1),
    lambda x, z: x.reshape(4, 3)[np.arange(N) % 4, z],
    lambda x, z: m.sort(x.reshape(6, 2)).reshape(-1),
    lambda x, z: m.dot(SPARSE, x),
    lambda x, z: m.dot(x, SPARSE),
    lambda x, z: m.dot(x.reshape(4, 3), SPARSE[:3, :3] + np.eye(3)).reshape(-1),
    lambda x, z: m.dot(x.reshape(6, 2), x[:4].reshape(2, 2)).reshape(-1),
    lambda x, z: m.set_subtensor(x[2:5], x[7:10] ** 2),
    lambda x, z: m.inc_subtensor(x[GROUPS], x),
    lambda x, z: m.switch(x > 0.5, x[::-1], DATA),
    lambda x, z: x - x[:3].mean(),
    lambda x, z: m.solve(np.eye(N) + 0.1 * SPARSE, x),
]
ENDINGS = [
    lambda x: x,
    lambda x: -2.5 * x.sum() / 3 + x[0] ** 2,
    lambda x: 1.0 - m.dot(x, x[::-1]),
    lambda x: (x + x[:2].sum()).sum(),
    lambda x: m.tanh(x[:5].sum()) - x.reshape(3, 4).sum(axis=0).sum(),
    lambda x: ops.guard(x[1] < 1e9, x.sum()),
]


@settings(max_examples=300)
@example([OPERATIONS[2], OPERATIONS[4]], ENDINGS[0], 0)  # one row reaches an element twice
@given(
    st.lists(st.sampled_from(OPERATIONS), max_size=3), st.sampled_from(ENDINGS), st.integers(0, 999)
)
def test_changing_a_colour_at_once_gives_each_elements_own_change(operations, ending, seed):
    rng = np.random.default_rng(seed)
    z = Placeholder("z", (N,), INT)
    x = z * DATA
    for operation in operations:
        x = operation(x, z)
    term = ending(x)
    separation = separate([term], z, in_order=bool(seed % 2))
    other, before = rng.permutation(N), rng.integers(3, size=N)
    after = (before + rng.integers(1, 3, size=N)) % 3

    def at(expression, values):
        return evaluate([expression], {z: values, OTHER: other})[0]

    local = separation.conditional_logp()
    alone = [at(term, np.where(np.arange(N) == i, after, before)).sum() for i in range(N)]
    for colour in range(separation.n_colours):
        chosen = separation.colours == colour
        together = at(local, np.where(chosen, after, before)) - at(local, before)
        assert_allclose(together[chosen], (alone - at(term, before).sum())[chosen], atol=1e-8)


def mixture(n):
    z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=n)
    pm.Normal("y", pm.Normal("mu", shape=3)[z], 1.0, observed=np.zeros(n))


def repeated_measures(n):
    z = pm.Bernoulli("z", 0.5, shape=n)
    pm.Poisson("y", pm.math.switch(z[np.arange(5 * n) % n], 1.0, 5.0), observed=np.ones(5 * n))


def markov_labels(n):
    z = pm.DiscreteUniform("z", 0, 2, shape=n)
    P = pm.Dirichlet("P", np.ones((3, 3)))
    pm.Potential("moves", pm.Categorical.dist(P[z[:-1]]).logp(z[1:]).sum())


def markov_labels_by_table(n):
    z = pm.DiscreteUniform("z", 0, 2, shape=n)
    pm.Potential("moves", m.log(pm.Dirichlet("P", np.ones((3, 3))))[z[:-1], z[1:]].sum())


def ising(n):
    s = 2 * pm.Bernoulli("z", 0.5, shape=(n // 100, 100)) - 1
    bonds = (s[1:] * s[:-1]).sum() + (s[:, 1:] * s[:, :-1]).sum()
    pm.Potential("energy", pm.HalfNormal("beta") * bonds)


def separation_of(build, n):
    with pm.Model() as model:
        build(n)
    joint = model.joint()
    return separate([term.logp for term in joint.terms], joint.values["z"])


@pytest.mark.parametrize(
    ("build", "colours"),
    [
        (mixture, 1),
        (repeated_measures, 1),
        (markov_labels, 2),
        (markov_labels_by_table, 2),
        (ising, 2),
    ],
)
def test_usual_models_need_few_colours(build, colours):
    assert separation_of(build, 20_000).n_colours == colours


@pytest.mark.parametrize("couple", [lambda z: z - z.mean(), m.cumsum, lambda z: z[z]])
def test_a_long_entangled_variable_is_given_up_before_it_fills_memory(couple):
    def build(n):
        pm.Normal("y", couple(pm.Bernoulli("z", 0.5, shape=n)), observed=np.zeros(n))

    assert separation_of(build, 200_000) is None


def test_zero_weight_does_not_hide_an_infinity():
    z = Placeholder("z", (N,), INT)
    assert separate([m.dot(np.eye(N), z)], z).n_colours == 1
    assert separate([m.dot(np.eye(N), m.log(z))], z).n_colours == N


def test_an_index_out_of_range_is_impossible_for_that_element_alone():
    z = Placeholder("z", (3,), INT)
    term = m.constant(np.arange(4))[z]
    (guard,) = index_guards([term], z)
    assert evaluate([guard], {z: [0, 4, -1]})[0].tolist() == [0, -np.inf, 0]
    assert index_guards([term], z, support=(0, 3)) == []
