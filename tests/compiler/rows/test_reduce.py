import numpy as np
from hypothesis import given, settings

from ppl.graph import as_expr, leaves, ops
from tests.compiler.rows.harness import parameter, reduced_exactly, seeds


def random_terms(rng):
    """A graph over rows that mixes everything the pass looks at, at random."""
    n = int(rng.choice([5, 30, 280]))
    tail = [(), (), (1,), (3,)][rng.integers(4)]
    shape, column = (n, *tail), (n, *[1] * len(tail))
    group = rng.integers(4, size=n)

    def pick(options):
        return options[rng.integers(len(options))]

    def data():
        size = pick([shape, column, column, tail])
        whole = rng.integers(3, size=size)
        return pick([rng.normal(size=size), rng.uniform(0.5, 2, size=size), whole, whole > 0])

    def with_gaps():
        return ops.concatenate(rng.normal(size=n - 2), parameter("missing", 2), axis=0)

    def leaf():
        return pick(
            [
                lambda: parameter("scalar"),
                lambda: parameter("unit", 1),
                lambda: parameter("across", *tail),
                lambda: parameter("grouped", 4, *tail)[group],
                lambda: parameter("grouped", 4)[rng.integers(4, size=shape)],
                lambda: rng.integers(2, size=(n, 2)) @ parameter("slopes", 2, *tail),
                lambda: rng.normal(size=(n, 2)) @ parameter("slopes", 2, *tail),
                lambda: parameter("slope") * data(),
                lambda: with_gaps()[rng.permutation(n).reshape(column)],
                lambda: parameter("latent", *pick([shape, column, ()])),
            ]
        )()

    def short_sum(x):
        return ops.sum_(x, axes=(1,))[:, None] if x.ndim == 2 else x

    steps = [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x * y,
        lambda x, y: data() - x,
        lambda x, y: x * data(),
        lambda x, y: ops.square(data() - x),
        lambda x, y: ops.square((x - y) / rng.uniform(1, 2, size=column)),
        lambda x, y: -x / (1 + ops.square(y)),
        lambda x, y: ops.mul_left_zero_wins(data(), x),
        lambda x, y: ops.mul_left_zero_wins(y, x),
        lambda x, y: ops.where(data() > 0.7, x, y),
        lambda x, y: ops.guard(y > -4, x),
        lambda x, y: ops.log(rng.uniform(1, 2, size=column) / ops.sqrt(2 + ops.tanh(x))),
        lambda x, y: ops.softplus(x),
        lambda x, y: ops.broadcast_to(x, shape=shape),
        lambda x, y: short_sum(x),
        lambda x, y: x[::-1] + y if x.ndim else x,
        lambda x, y: ops.total(x) / n + y,
    ]
    nodes = [as_expr(leaf()) for _ in range(3)]
    for _ in range(rng.integers(1, 9)):
        nodes.append(pick(steps)(pick(nodes[-2:]), pick(nodes)))
    return nodes[-1] + pick([0.0, nodes[-2]])


@settings(max_examples=300)
@given(seeds)
def test_any_graph_keeps_its_value_and_gradient(seed):
    rng = np.random.default_rng(seed)
    terms = random_terms(rng)
    assert leaves([terms])
    reduced_exactly(ops.total(terms) + parameter("last"), rng, tolerance=1e-8)
