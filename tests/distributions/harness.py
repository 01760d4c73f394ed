"""The checks that every distribution gets. A `Row` in any `table_*.py` is all that it needs."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import autograd
import mpmath
import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from ppl.compiler import compile_density
from ppl.distributions.constraints import Interval
from ppl.graph import Placeholder, as_expr, evaluate, evaluate_batch, ops, stabilise

POINTS = 9  # values in each example: more than one machine vector, and a remainder
DRAWS = 4000
LEAST_P_VALUE = 1e-5


@dataclass(eq=False)
class Row:
    """A distribution, and what is known of it from outside.

    `reference(**params)` gives a frozen SciPy distribution, or any object with `logpdf` or
    `logpmf` (of one event at a time, if it is multivariate). Everything else is optional.
    """

    cls: type
    reference: Callable
    label: str = ""  # tells apart the rows of one class
    build: Callable | None = None  # parameters (numbers or nodes) -> distribution; `cls.dist`
    domains: dict | None = None  # name -> Constraint of `build`'s arguments; `cls.domains`
    shapes: dict = field(default_factory=dict)  # of the reals that make a parameter's example
    arrange: Callable | None = None  # examples -> the changes that make them valid together
    tails: bool = True  # whether it has logcdf and logsf
    proper: bool = True  # whether it can be drawn from
    statistics: Callable | None = None  # (draws, **params) -> [(values, frozen SciPy law), ...]
    # mpmath functions of (x, **params), and the (x, params) at which they are the judges.
    # Without `pdf`, the derivative or the difference of `cdf` stands in.
    pdf: Callable | None = None
    cdf: Callable | None = None
    far: list = field(default_factory=list)  # logp and both tails
    huge: list = field(default_factory=list)  # logp alone
    edges: list = field(default_factory=list)  # (x, params, logp)

    def __post_init__(self):
        self.name = self.cls.__name__ + (f"-{self.label}" if self.label else "")
        self.build = self.build or self.cls.dist
        self.domains = dict(self.cls.domains) if self.domains is None else self.domains
        self.methods = ["logp", "logcdf", "logsf"] if self.tails else ["logp"]
        self.sizes = {name: math.prod(self.shapes.get(name, ())) for name in self.domains}
        self.size = sum(self.sizes.values())

    def parameters(self, reals):
        """Valid parameters that vary smoothly with a flat vector of reals."""
        # Offsets keep hypothesis's favourite numbers off kinks and ties.
        reals = reals + 0.1 * np.sin(1.0 + np.arange(self.size))
        params, used = {}, 0
        for name, domain in self.domains.items():
            u = reals[used : used + self.sizes[name]].reshape(self.shapes.get(name, ()))
            params[name], used = np.asarray(domain.example(u))[()], used + self.sizes[name]
        return params | (self.arrange(**params) if self.arrange else {})

    def values(self, params, seed):
        """Points of the support: typical ones, and for a scalar a few that may not be."""
        dist, rng = self.build(**params), np.random.default_rng(seed)
        x = dist.random(size=POINTS, random_seed=rng) if self.proper else np.ones(POINTS)
        if dist.event_ndim == 0 and x.ndim == 1 and isinstance(dist.support, Interval):
            x[:3] = dist.support.example(rng.uniform(-2, 2, 3))
        return x

    @functools.cached_property
    def graph(self):
        """Placeholders for the value and parameters, and each method as a graph over them."""
        params = self.parameters(np.zeros(self.size))
        arrays = {"x": self.values(params, 0), **params}
        leaves = {k: Placeholder(k, np.shape(v), as_expr(v).dtype) for k, v in arrays.items()}
        dist = self.build(**{name: leaves[name] for name in params})
        outputs = stabilise([getattr(dist, method)(leaves["x"]) for method in self.methods])
        return leaves, dict(zip(self.methods, outputs, strict=True))

    def evaluate(self, method, arrays):
        leaves, outputs = self.graph
        return evaluate([outputs[method]], {leaves[k]: v for k, v in arrays.items()})[0]

    @functools.cached_property
    def smooth(self):
        return [name for name, leaf in self.graph[0].items() if leaf.dtype.kind == "f"]

    def total_and_gradient(self, method, arrays, weights):
        """A weighted sum over the points, and its gradient by autograd."""

        def total(values):
            boxed = arrays | {name: values[name] for name in self.smooth}
            return ops.total(ops.mul_left_zero_wins(weights, self.evaluate(method, boxed)))

        values = {name: np.asarray(arrays[name], float) for name in self.smooth}
        return autograd.value_and_grad(total)(values)

    @functools.cached_property
    def compiled(self):
        """That sum, over all methods at once, as machine code."""
        leaves, outputs = self.graph
        weights = [Placeholder(method, output.shape) for method, output in outputs.items()]
        total = sum(ops.total(ops.mul_left_zero_wins(w, outputs[w.name])) for w in weights)
        given = [leaf for name, leaf in leaves.items() if name not in self.smooth]
        return compile_density(total, [leaves[name] for name in self.smooth], given + weights)


def _weights(row, method, arrays):
    """Unequal weights, which leave out points where a tail is empty."""
    values = row.evaluate(method, arrays)
    return np.isfinite(values) * np.linspace(1, 2, values.size).reshape(values.shape)


def _flat(arrays):
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def check_values(row, reals, seed):
    """logp, logcdf and logsf against the reference, with nodes and with numbers as parameters."""
    params = row.parameters(reals)
    x, dist, reference = row.values(params, seed), row.build(**params), row.reference(**params)
    density = getattr(reference, "logpmf" if dist.discrete else "logpdf")
    for method in row.methods:
        with np.errstate(all="ignore"):
            if method != "logp":
                expected = getattr(reference, method)(x)
            else:
                expected = (
                    np.ravel([density(event) for event in x]) if dist.event_ndim else density(x)
                )
        for got in row.evaluate(method, {"x": x, **params}), getattr(dist, method)(x).eval():
            got, expected = np.ravel(got), np.ravel(expected)
            # SciPy takes many tails as 1 - the other, so mpmath judges the far ones.
            near = (np.maximum(got, expected) > -15) | np.isnan(got) | (method == "logp")
            assert_allclose(got[near], expected[near], rtol=1e-7, atol=1e-8, err_msg=method)


def check_gradient(row, reals, seed):
    """The gradient in each argument against central differences along a random direction."""
    params, rng, step = row.parameters(reals), np.random.default_rng(seed), 1e-6
    x, dist = row.values(params, seed), row.build(**params)
    centre, pairs, used = {"x": x, **params}, {}, 0
    for name, size in row.sizes.items():
        shift = np.zeros(row.size)
        shift[used : used + size], used = step * rng.choice([-1, 1], size), used + size
        pairs[name] = [{"x": x, **row.parameters(reals + s)} for s in (shift, -shift)]
    if not dist.discrete:
        pairs["x"] = [centre | {"x": near} for near in _neighbours(dist, x, rng, step)]
    for method in row.methods:
        weights = _weights(row, method, centre) * _is_interior(dist, x)
        total, gradient = row.total_and_gradient(method, centre, weights)
        for name, (above, below) in pairs.items():
            if any(np.any(above[k] != below[k]) for k in centre if k not in row.smooth):
                continue
            high, low = (
                np.sum(ops.mul_left_zero_wins(weights, row.evaluate(method, p)))
                for p in (above, below)
            )
            change = sum(np.sum(gradient[k] * (above[k] - below[k])) for k in row.smooth)
            tolerance = 1e-12 * (1 + abs(total))
            assert_allclose(
                change, high - low, rtol=2e-4, atol=tolerance, err_msg=f"{method} {name}"
            )


def _is_interior(dist, x):
    """Whether a small step in a bound, or in x, leaves each point well inside the support."""
    inside = True
    if not dist.discrete and dist.event_ndim == 0:
        for bound in (dist.support.lower, dist.support.upper):
            inside = inside & (True if bound is None else np.abs(x - bound.eval()) > 1e-3)
    return inside


def _neighbours(dist, x, rng, step):
    transform = dist.transform
    u = x if transform is None else transform.forward_val(x)
    shift = step * rng.choice([-1, 1], u.shape) * (np.maximum(1, np.abs(u) / 100) * np.isfinite(u))
    shift = np.nan_to_num(shift)
    near = [u + shift, u - shift]
    return near if transform is None else [transform.backward(as_expr(v)).eval() for v in near]


def check_compiled(row, reals, seed):
    """Machine code against autograd, in value and gradient."""
    params = row.parameters(reals)
    arrays = {"x": row.values(params, seed), **params}
    inside = _is_interior(row.build(**params), arrays["x"])
    weights = [_weights(row, method, arrays) * inside for method in row.methods]
    results = map(row.total_and_gradient, row.methods, [arrays] * 3, weights)
    expected = sum(_flat([total, *(slopes[k] for k in row.smooth)]) for total, slopes in results)
    given = [value for name, value in arrays.items() if name not in row.smooth]
    got = row.compiled(_flat(arrays[name] for name in row.smooth), _flat(given + weights))
    assert np.isfinite(expected).all()
    assert_allclose(got, expected, rtol=1e-8, atol=1e-10 * (1 + np.abs(expected).max()))


def check_draws(row, reals, seed):
    """Draws against the reference's cdf, the row's statistics and the density's own score."""
    params, rng = row.parameters(reals), np.random.default_rng(seed)
    dist = row.build(**params)
    draws = dist.random(size=DRAWS, random_seed=rng)
    assert (draws.shape, draws.dtype) == ((DRAWS, *dist.shape), dist.dtype)
    assert not np.any(np.isnan(logp := dist.logp(draws).eval()) | (logp == -np.inf))
    if row.statistics:
        laws = row.statistics(draws, **params)
    else:
        laws = [] if dist.event_ndim else [(draws, row.reference(**params))]
    for values, law in laws:
        if values.dtype.kind == "i":
            counts, place = np.unique(values, return_inverse=True)
            uniform = rng.uniform(law.cdf(counts - 1)[place], law.cdf(counts)[place])
        else:
            uniform = law.cdf(values)
        assert stats.kstest(uniform.ravel(), "uniform").pvalue > LEAST_P_VALUE
    if dist.event_ndim:
        _check_score(row, reals, draws)


def _check_score(row, reals, draws):
    """Under the right draws, the derivative of logp in any parameter has mean zero."""
    leaves, outputs = row.graph
    batches = draws[: DRAWS // POINTS * POINTS].reshape(-1, *leaves["x"].shape)

    def logp(params):
        values = {
            leaves[k]: np.broadcast_to(v, (len(batches), *np.shape(v))) for k, v in params.items()
        }
        return evaluate_batch([outputs["logp"]], values | {leaves["x"]: batches})[0].ravel()

    for shift in 1e-5 * np.eye(row.size):
        score = logp(row.parameters(reals + shift)) - logp(row.parameters(reals - shift))
        assert abs(score.mean()) <= 5 * score.std() / math.sqrt(score.size) + 1e-12


def check_extremes(row):
    """Edges against their stated values; far tails and huge parameters against mpmath."""
    for x, params, expected in row.edges:
        got = row.build(**params).logp(x).eval()
        assert_allclose(got, expected, rtol=1e-12, atol=1e-12, err_msg=f"at {x}, {params}")
    for cases, methods in ((row.far, row.methods), (row.huge, ["logp"])):
        for x, params in cases:
            dist = row.build(**params)
            got = {method: float(getattr(dist, method)(x).eval()) for method in methods}
            # A difference of cdfs loses as many digits as the result has leading zeros.
            lost = np.clip(-np.nanmin([0, *got.values()]) / math.log(10), 0, 450)
            with mpmath.workdps(100 + int(lost)):
                exact = _exact(row, dist.discrete, methods, x, params)
            for method in methods:
                message = f"{method} at {x}, {params}"
                assert_allclose(got[method], exact[method], rtol=1e-9, atol=1e-8, err_msg=message)


def _exact(row, discrete, methods, x, params):
    def precise(value):
        return np.vectorize(mpmath.mpf, [object])(np.asarray(value, float))[()]

    x, params = precise(x), {name: precise(value) for name, value in params.items()}
    values = {}
    if row.pdf is None or len(methods) > 1:
        cdf = row.cdf(x, **params)
        values = {"logcdf": cdf, "logsf": 1 - cdf}
    if row.pdf is None:
        step = 1 if discrete else abs(x) * mpmath.mpf(10) ** -40
        values["logp"] = (cdf - row.cdf(x - step, **params)) / step
    else:
        values["logp"] = row.pdf(x, **params)
    return {method: float(mpmath.log(value)) for method, value in values.items()}
