"""Stochastic ascent of the evidence lower bound of a Gaussian.

Draws come in mirrored pairs, and the entropy's gradient is taken at the same draws as the
density's. On a Gaussian posterior both make the noise vanish at the optimum.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Memory, Record, call_status, export, kernel, record_of
from ppl.variational import state as layout

as_fit = record_of(layout.FIT)

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
SETTLED_RATE = 0.2  # of the rate, once iterates are averaged
LARGEST_PULL = 10.0


@kernel
def _diagonal(fit: Record, i: int) -> int:
    return fit.size + i * (fit.size + 1 if fit.full else 1)


@kernel
def _scaled(fit: Record, v: Doubles, i: int) -> float:
    """Element `i` of `scale @ v`."""
    if not fit.full:
        return fit.parameters[fit.size + i] * v[i]
    row, total = fit.parameters + fit.size * (i + 1), 0.0
    for j in range(i + 1):
        total += row[j] * v[j]
    return total


@kernel
def _whiten(fit: Record, v: Doubles) -> None:
    """`v = scale.T @ v`."""
    for i in range(fit.size):
        value = v[i]
        v[i] = value * fit.parameters[_diagonal(fit, i)]
        if fit.full:
            row = fit.parameters + fit.size * (i + 1)
            for j in range(i):
                v[j] += row[j] * value


@kernel
def _draw_pair(fit: Record) -> int:
    """Fill `noise`, `even`, `odd` and `loss`, which is inf if the pair is of no use."""
    size, noise, x, out = fit.size, fit.noise, fit.x, fit.out
    for i in range(fit.n_rows):
        fit.given[i] = random.below(fit.rng, fit.lengths[i])
    loss = -size * HALF_LOG_TWO_PI
    for i in range(size):
        noise[i] = random.normal(fit.rng)
        loss -= 0.5 * noise[i] ** 2 + math.log(fit.parameters[_diagonal(fit, i)])
    for i in range(size):
        shift = _scaled(fit, noise, i)
        x[i], x[size + i] = fit.parameters[i] + shift, fit.parameters[i] - shift
    mirrored = out + (size + 1)
    if call_status(fit.function, (x, fit.given, out, fit.data, fit.work)):
        return 1
    if call_status(fit.function, (x + size, fit.given, mirrored, fit.data, fit.work)):
        return 1
    loss -= 0.5 * (out[0] + mirrored[0])
    total = loss
    for i in range(size):
        fit.even[i] = 0.5 * (out[i + 1] + mirrored[i + 1])
        fit.odd[i] = 0.5 * (out[i + 1] - mirrored[i + 1])
        total += fit.even[i]
    fit.loss = loss if math.isfinite(total) else math.inf
    return 0


@kernel
def _pull(gradient: float, square: Doubles) -> float:
    """A gradient in units of its past size. Its own size would bias it, if noise is skewed."""
    unit = 1.0 + math.sqrt(square[0])
    pull = min(max(gradient / unit, -LARGEST_PULL), LARGEST_PULL)
    square[0] += 0.02 * ((pull * unit) ** 2 - square[0])
    return pull


@kernel
def _natural_step(fit: Record) -> None:
    """A step in the coordinates in which the approximation is a standard normal."""
    size, noise, odd = fit.size, fit.noise, fit.odd
    rate = fit.rate / fit.pairs * (SETTLED_RATE if fit.iteration >= fit.settle else 1.0)
    _whiten(fit, fit.even)
    _whiten(fit, odd)
    for i in range(size):
        fit.first[i] += 0.1 * (_pull(fit.even[i], fit.second + i) - fit.first[i])
        odd[i] = _pull(odd[i] + noise[i], fit.second + (size + i))
        fit.parameters[i] += rate * _scaled(fit, fit.first, i)
    if fit.full:
        rate *= min(1.0, 5.0 / size)  # the noise of a whole row adds up
    # scale = scale @ (diag(stretch) + rate * tril(outer(odd, noise), -1))
    stretch = fit.x
    for i in range(size):
        stretch[i] = math.exp(rate * odd[i] * noise[i])
        row, total = fit.parameters + (_diagonal(fit, i) - i), 0.0
        for j in range(i, -1 if fit.full else i - 1, -1):
            before = row[j]
            row[j] = before * stretch[j] + rate * total * noise[j]
            total += before * odd[j]


@kernel
def _add_gradient(fit: Record) -> None:
    """Add the pair's gradient of the bound in `free` to `gradient`."""
    size, noise, score = fit.size, fit.noise, fit.x
    for i in range(size):
        score[i] = noise[i]
    for i in range(size - 1, -1, -1):  # score = solve(scale.T, noise)
        at = _diagonal(fit, i)
        score[i] /= fit.parameters[at]
        slope = (fit.odd[i] + score[i]) / fit.pairs
        fit.gradient[i] += fit.even[i] / fit.pairs
        fit.gradient[at] += slope * noise[i] / (1.0 + math.exp(-fit.free[at]))
        if fit.full:
            for j in range(i):
                score[j] -= fit.parameters[at - i + j] * score[i]
                fit.gradient[at - i + j] += slope * noise[j]


@kernel
def _direction(fit: Record, k: int, g: float, debias: float) -> float:
    """What a rule makes of the gradient `g` of parameter `k`, before the rate."""
    rule, first, second = fit.rule, fit.first, fit.second
    if rule == layout.SGD:
        return g
    if rule == layout.MOMENTUM or rule == layout.NESTEROV:
        first[k] = fit.decay1 * first[k] + g
        return first[k] if rule == layout.MOMENTUM else fit.decay1 * first[k] + g
    if rule == layout.WINDOW:
        squares, total = second + k * fit.window, fit.epsilon
        squares[fit.updates % fit.window] = g * g
        for j in range(fit.window):
            total += squares[j]
        return g / math.sqrt(total)
    if rule == layout.ADAGRAD:
        second[k] += g * g
    elif rule == layout.ADAMAX:
        second[k] = max(fit.decay2 * second[k], abs(g))
    else:
        second[k] += (1.0 - fit.decay2) * (g * g - second[k])
    if rule == layout.ADAM or rule == layout.ADAMAX:
        first[k] += (1.0 - fit.decay1) * (g - first[k])
        unit = math.sqrt(second[k]) if rule == layout.ADAM else second[k]
        return debias * first[k] / (unit + fit.epsilon)
    step = g / math.sqrt(second[k] + fit.epsilon)
    if rule == layout.ADADELTA:
        step *= math.sqrt(first[k] + fit.epsilon)
        first[k] += (1.0 - fit.decay2) * (step * step - first[k])
    return step


@kernel
def _plain_step(fit: Record) -> None:
    squares = 0.0
    for k in range(fit.n_parameters):
        squares += fit.gradient[k] ** 2
    shrink = min(1.0, fit.max_norm / (math.sqrt(squares) + 1e-300))
    count = fit.updates + 1.0
    debias = 1.0 / (1.0 - fit.decay1**count)
    if fit.rule == layout.ADAM:
        debias *= math.sqrt(1.0 - fit.decay2**count)
    for k in range(fit.n_parameters):
        fit.free[k] += fit.rate * _direction(fit, k, shrink * fit.gradient[k], debias)
        fit.parameters[k], fit.gradient[k] = fit.free[k], 0.0
    for i in range(fit.size):
        rho = fit.free[_diagonal(fit, i)]
        fit.parameters[_diagonal(fit, i)] = max(rho, 0.0) + math.log1p(math.exp(-abs(rho)))
    fit.updates += 1


@export
def iterate(memory: Memory, losses: Doubles, count: int) -> int:
    """Take `count` iterations. Returns 1 if a Python function in the model raised."""
    fit = as_fit(memory)
    for step in range(count):
        losses[step], useful = 0.0, 0
        for _ in range(fit.pairs):
            if _draw_pair(fit):
                return 1
            losses[step] += fit.loss / fit.pairs
            if fit.loss < math.inf:
                useful += 1
                if fit.rule == layout.NATURAL:
                    _natural_step(fit)
                else:
                    _add_gradient(fit)
        if useful and fit.rule != layout.NATURAL:
            _plain_step(fit)
        fit.iteration += 1
        if fit.iteration > fit.settle:
            weight = 1.0 / (fit.iteration - fit.settle)
            for k in range(fit.n_parameters):
                fit.average[k] += weight * (fit.parameters[k] - fit.average[k])
    return 0


@export
def evaluate(
    memory: Memory, x: Doubles, given: Doubles, width: int, out: Doubles, count: int
) -> int:
    """The density and its gradient at each of `count` rows of `x` and `given`."""
    fit = as_fit(memory)
    for i in range(count):
        row, result = x + i * fit.size, out + i * (fit.size + 1)
        if call_status(fit.function, (row, given + i * width, result, fit.data, fit.work)):
            return 1
    return 0
