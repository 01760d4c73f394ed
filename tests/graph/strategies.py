"""Random graphs over the core operations, for checking one evaluator against another."""

import numpy as np
from hypothesis import strategies as st

from ppl.graph import Placeholder, as_expr, ops
from tests.graph.recurrence import recurrence

# On both sides of each threshold in the compiler: unrolling, vector width, run-time sizes.
LENGTHS = [1, 2, 3, 5, 8, 11, 37, 70, 131]


def _bounded(x):
    return ops.tanh(x)


def _positive(x):
    return ops.softplus(x) + 0.5


UNARY = [
    ops.negative,
    ops.square,
    ops.sigmoid,
    ops.softplus,
    ops.tanh,
    ops.sin,
    ops.arctan,
    ops.erf,
    ops.log_ndtr,
    lambda x: ops.exp(_bounded(x)),
    lambda x: ops.expm1(_bounded(x)),
    lambda x: ops.log(_positive(x)),
    lambda x: ops.log1p(_positive(x)),
    lambda x: ops.sqrt(_positive(x)),
    lambda x: ops.gammaln(_positive(x)),
    lambda x: ops.digamma(_positive(x)),
    lambda x: ops.log(ops.sigmoid(x)),
    lambda x: ops.where(x > 0.123, ops.sqrt(x - 0.1), 3.0 * x),
]
BINARY = [
    ops.add,
    ops.subtract,
    ops.multiply,
    lambda a, b: ops.maximum(a, b + 0.123),
    lambda a, b: a / _positive(b),
    lambda a, b: _positive(a) ** _bounded(b),
    lambda a, b: ops.log_rising(9 * _positive(a), _positive(b)),
]


class GraphMaker:
    """Grows a graph from a seed, making up operands of whatever shape an operation needs."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.values, self.nodes = {}, []

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self, ndim):
        while True:
            shape = tuple(self.pick(LENGTHS) for _ in range(ndim))
            if np.prod(shape) <= 1500:
                return shape

    def operand(self, shape):
        fitting = [node for node in self.nodes if node.shape == shape]
        chance = self.rng.random()
        if fitting and chance < 0.5:
            return self.pick(fitting)
        value = self.rng.normal(size=shape)
        if chance > 0.75 and self.values:
            return as_expr(value)
        leaf = Placeholder(f"x{len(self.values)}", shape)
        self.values[leaf] = value
        return leaf

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def unary(self, x):
        return self.pick(UNARY)(x)

    def binary(self, x):
        shape = tuple(self.pick([n, n, 1]) if n > 1 else self.pick([1, 3, 6]) for n in x.shape)
        other = self.operand(shape[self.rng.integers(x.ndim + 1) :])
        return self.pick(BINARY)(*self.pick([(x, other), (other, x)]))

    def widen(self, x):
        return ops.broadcast_to(x, shape=(self.pick([2, 7]), *x.shape))

    def reduce(self, x):
        axes = tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.6) or (0,)
        if self.rng.random() < 0.3:
            return ops.max_(x + self.rng.normal(size=x.shape), axes=axes)
        return self.pick([ops.sum_, ops.logsumexp])(x, axes=axes) / 3

    def slice(self, x):
        entries = [ops.ALL, ops.ALL, 0, -1, (None, None, -1), (None, None, 2)]
        index = [self.pick(entries + [(1, None, None)] * (n > 1)) for n in x.shape]
        index.insert(self.axis(x), None) if self.rng.random() < 0.3 else None
        return ops.slice_(x, index=tuple(index))

    def transpose(self, x):
        return ops.transpose(x, axes=tuple(self.rng.permutation(x.ndim).tolist()))

    def reshape(self, x):
        return ops.reshape(x, shape=self.pick([(-1,), x.shape[::-1], (x.shape[0], -1)]))

    def take(self, x):
        index = self.rng.integers(-len(x), len(x), self.shape(self.pick([0, 1, 1, 2])))
        if index.ndim == 1 and self.rng.random() < 0.5:
            index = np.sort(index)
        if self.rng.random() < 0.7:
            return ops.take(x, index)
        leaf = Placeholder(f"i{len(self.values)}", index.shape, int)
        self.values[leaf] = index
        return ops.take(x, leaf)

    def concatenate(self, x):
        axis = self.axis(x)
        shape = (*x.shape[:axis], self.pick([1, 2, 9]), *x.shape[axis + 1 :])
        return ops.concatenate(self.operand(shape), x, axis=axis)

    def cumsum(self, x):
        return ops.cumsum(x) / 3

    def matmul(self, x):
        x = x if x.ndim <= 2 else ops.slice_(x, index=(0,) * (x.ndim - 2))
        more = self.shape(self.pick([0, 1]))
        if self.rng.random() < 0.5:
            return ops.matmul(x, self.operand((x.shape[-1], *more))) / x.shape[-1]
        return ops.matmul(self.operand((*more, x.shape[0])), x) / x.shape[0]

    def linear_algebra(self, x):
        b = ops.reshape(x, shape=(len(x), -1))
        if len(b) > 70:
            return x
        a = _bounded(self.operand((len(b), len(b)))) + 2 * len(b) * np.eye(len(b))
        return self.pick(
            [
                lambda: ops.matmul(ops.cholesky(a), b) / len(b),
                lambda: ops.solve(ops.flip(a, 0), b),
                lambda: ops.solve_triangular(a, b, transposed=False),
                lambda: ops.solve_triangular(a, b, transposed=True),
                lambda: b + ops.log_abs_det(ops.flip(a, 1)) * ops.det_sign(ops.flip(a, 1)) / 50,
            ]
        )()

    def scan(self, x):
        rows = ops.reshape(ops.slice_axis(x, 0, None, 9), shape=(min(len(x), 9), -1))
        weight, first = self.operand(()), self.operand(rows.shape[1:])

        def step(state, row):
            return ops.tanh(ops.flip(state, 0) * weight + row * ops.total(state) / len(row))

        return recurrence(step, first, [rows])

    def grow(self, steps):
        any_rank = [self.unary, self.unary, self.binary, self.binary, self.binary, self.widen]
        with_axes = [self.reduce, self.reduce, self.slice, self.transpose, self.reshape, self.take]
        with_axes += [self.concatenate, self.cumsum, self.matmul, self.linear_algebra, self.scan]
        self.nodes.append(self.operand(self.shape(self.pick([0, 1, 1, 2, 2, 3]))))
        for _ in range(steps):
            x = self.pick(self.nodes[-2:])
            node = self.pick(any_rank + with_axes if x.ndim else any_rank)(x)
            if node.size <= 5000 and node.ndim <= 4:
                self.nodes.append(node)
        weighted = [ops.total(node * self.rng.normal(size=node.shape)) for node in self.nodes[-3:]]
        return sum(weighted[1:], weighted[0])


def random_graph(seed, steps=8):
    """A scalar, the nodes on the way to it, and values for its placeholders."""
    maker = GraphMaker(seed)
    return maker.grow(steps), maker.nodes, maker.values


graphs = st.builds(random_graph, st.integers(0, 2**32), st.integers(1, 10))


def flat(arrays):
    return np.concatenate([np.ravel(array).astype(float) for array in arrays])
