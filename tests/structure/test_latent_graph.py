"""The marginal and the conditional of a Gaussian block, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm
from ppl.graph import evaluate, freeze
from ppl.structure.latent.block import find_block
from ppl.structure.latent.conditional import Conditional, LatentModel
from ppl.structure.repair import Target

N = 12
RNG = np.random.default_rng(0)
X, Y, GROUP = RNG.normal(size=N), RNG.normal(size=N), np.arange(N) % 4
BASIS = RNG.normal(size=(N, 5))
WALK = np.minimum.outer(np.arange(N), np.arange(N))
SAME = np.equal.outer(GROUP, GROUP)


def kernel(t):
    return np.exp(-np.abs(np.subtract.outer(X, X)) / t)


def factor(t):
    return pm.math.stack([pm.math.stack([t, 0.0]), pm.math.stack([0.5, t**2])])


def slopes_cov(t):
    design, root = np.c_[np.ones(N), X], np.array([[t, 0], [0.5, t**2]])
    return design @ root @ root.T @ design.T * SAME


def centred_slopes(t):
    effects = pm.MvNormal("effects", np.zeros(2), chol=factor(t), shape=(4, 2))
    return effects[GROUP, 0] + effects[GROUP, 1] * X


def noncentred_slopes(t):
    effects = pm.math.dot(factor(t), pm.Normal("z", shape=(2, 4))).T
    return (effects[GROUP] * np.c_[np.ones(N), X]).sum(axis=1)


def by_potential(t):
    x, precision = pm.Flat("x", shape=N), np.linalg.inv(kernel(1.0))
    constant = 0.5 * np.linalg.slogdet(precision / (2 * np.pi))[1] - N * pm.math.log(t)
    pm.Potential("prior", constant - 0.5 * (x @ (precision @ x)) / t**2)
    return x


def by_loop(t):
    x = [pm.Normal("x0", 0, 1)]
    for i in range(1, N):
        x.append(pm.Normal(f"x{i}", x[-1], t))
    return pm.math.stack(x)


def by_scan(t):
    shocks = pm.Normal("shocks", shape=N)
    return pm.scan(lambda shock, last: 0.5 * last + t * shock, shocks, 0.0)


def walk(name, t):
    return pm.GaussianRandomWalk(name, sigma=t, init=pm.Normal.dist(0, 1), shape=N)


def trend(t):
    slope = pm.math.cumsum(t * pm.Normal("bends", shape=N))
    return pm.math.cumsum(slope + 2 * pm.Normal("steps", shape=N))


SUM = np.tri(N)
DECAY = np.tril(0.5 ** np.subtract.outer(np.arange(N), np.arange(N)))
# The mean of the data as a function of the scale t, and its covariance for a value of t.
MODELS = {
    "nested": (
        lambda t: pm.Normal("row", pm.Normal("group", pm.Normal("top"), t, shape=4)[GROUP], t),
        lambda t: 1 + t**2 * (SAME + np.eye(N)),
    ),
    "correlated effects": (centred_slopes, slopes_cov),
    "non-centred effects": (noncentred_slopes, slopes_cov),
    "two walks": (
        lambda t: walk("a", t) + X * walk("b", 2 * t),
        lambda t: 1 + t**2 * WALK + np.outer(X, X) * (1 + 4 * t**2 * WALK),
    ),
    "sums of steps": (trend, lambda t: SUM @ (t**2 * SUM @ SUM.T + 4 * np.eye(N)) @ SUM.T),
    "scan": (by_scan, lambda t: t**2 * DECAY @ DECAY.T),
    "loop": (by_loop, lambda t: 1 + t**2 * WALK),
    "potential": (by_potential, lambda t: t**2 * kernel(1.0)),
    "process": (lambda t: pm.MvNormal("f", np.zeros(N), cov=kernel(t)), kernel),
    "rotated process": (lambda t: pm.math.cholesky(kernel(t)) @ pm.Normal("z", shape=N), kernel),
    "precision": (
        lambda t: pm.MvNormal("f", np.zeros(N), tau=kernel(t)),
        lambda t: np.linalg.inv(kernel(t)),
    ),
    "basis": (
        lambda t: BASIS @ (t ** np.arange(5) * pm.Normal("w", shape=5)),
        lambda t: BASIS * t ** (2 * np.arange(5)) @ BASIS.T,
    ),
}


def conditional_of(model):
    joint = model.joint()
    target = Target(freeze(term.logp for term in joint.terms), frozenset(joint.values))
    target = Target(target.logps, target.moved, block=find_block(joint, target))
    latent = LatentModel(target)
    return Conditional(latent, np.zeros((2, latent.n_sites)))


@pytest.mark.parametrize("name", MODELS)
def test_a_gaussian_block_is_integrated_out_and_standardised(name):
    mean, cov = MODELS[name]
    with pm.Model() as model:
        pm.Normal("y", 3 + mean(pm.HalfFlat("t")), 0.7, observed=Y)
    joint, conditional = model.joint(), conditional_of(model)
    block, latent = conditional.model.block, conditional.model
    assert [x.name for x in block.hyperparameters] == ["t_log__"] and latent.is_exact
    for t in 0.3, 1.7:
        marginal = stats.multivariate_normal(np.full(N, 3), cov(t) + 0.49 * np.eye(N)).logpdf(Y)
        u, at = RNG.normal(size=block.size), {block.hyperparameters[0]: np.log(t)}
        outputs = [conditional.laplace(), conditional.logp(pm.math.constant(u))]
        top, lower, z = evaluate(
            [*outputs, latent.latents_at(conditional.z(pm.math.constant(u)))], at
        )
        assert_allclose(top + block.size * np.log(2 * np.pi) / 2, marginal + np.log(t), rtol=1e-9)
        assert_allclose(top - lower, u @ u / 2, rtol=1e-9)
        state = np.full(joint.layout.size, np.log(t))
        state[joint.layout.indices(block.latents)] = z
        assert_allclose(joint.evaluate([conditional.u()], state)[0], u, atol=1e-9)


@pytest.mark.parametrize(
    "series",
    [
        lambda t, n: pm.GaussianRandomWalk("x", sigma=t, shape=n),
        lambda t, n: pm.math.cumsum(t * pm.Normal("z", shape=n)),
        lambda t, n: pm.scan(lambda z, last: 0.9 * last + t * z, pm.Normal("z", shape=n), 0.0),
        lambda t, n: pm.Normal("effect", pm.Normal("mean"), t, shape=n),
    ],
    ids=["walk", "cumsum", "scan", "groups"],
)
def test_factorising_costs_in_proportion_to_the_length(series):
    with pm.Model() as model:
        mean = pm.Normal("level") + series(pm.HalfNormal("t"), 5000)
        pm.Normal("y", mean, 1, observed=np.sin(np.arange(5000)))
    assert conditional_of(model).cost < 10 * 5000


def test_a_bound_on_the_latents_is_not_integrated_over():
    with pm.Model() as model:
        x = pm.Normal("x", 0, pm.HalfNormal("t"), shape=N)
        pm.TruncatedNormal("y", 0, 1, lower=x, observed=Y + 5)
    assert not conditional_of(model).model.is_exact
