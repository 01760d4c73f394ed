"""The check that every function gets: NumPy's values, and gradients by finite differences."""

import numpy as np
from numpy.testing import assert_allclose

from ppl.compiler import compile_density, compile_function
from ppl.graph import Placeholder, as_expr, evaluate, evaluate_batch, gradient, stabilise


def reals(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def _flat(arrays):
    return np.concatenate([np.ravel(x) for x in arrays])


def _slopes(function, arrays, position, weights):
    x, step = arrays[position], 1e-6
    slopes = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        shift = np.zeros(x.shape)
        shift[index] = step
        high, low = (
            function(*arrays[:position], x + s, *arrays[position + 1 :]) for s in (shift, -shift)
        )
        slopes[index] = np.sum(weights * (np.asarray(high, float) - low)) / (2 * step)
    return slopes


def assert_agrees(function, *arrays, reference=None, compiled=True, smooth=True):
    """`function` of nodes against `reference` (by default itself) of arrays, on every path."""
    reference = reference or function
    arrays = [np.asarray(x) for x in arrays]
    with np.errstate(all="ignore"):
        expected = np.asarray(reference(*arrays))
    leaves = [Placeholder(f"x{i}", x.shape, x.dtype) for i, x in enumerate(arrays)]
    values, node = dict(zip(leaves, arrays, strict=True)), function(*leaves)
    assert (node.shape, node.dtype) == (expected.shape, expected.dtype)

    batches = {leaf: np.stack([x, x]) for leaf, x in values.items()}
    results = {
        "as built": evaluate([node], values)[0],
        "rewritten": evaluate(stabilise([node]), values)[0],
        "batched": evaluate_batch([node], batches)[0][1],
        "folded": function(*map(as_expr, arrays)).eval(),
    }
    if compiled:
        results["compiled"] = compile_function(leaves, [node])(_flat(arrays)).reshape(node.shape)
    for path, result in results.items():
        assert np.shape(result) == expected.shape, path
        assert_allclose(np.asarray(result, float), expected, rtol=1e-11, atol=1e-12, err_msg=path)

    floats = [i for i, x in enumerate(arrays) if x.dtype.kind == "f"]
    if not (smooth and floats and expected.dtype.kind == "f"):
        return
    weights = reals(*expected.shape, seed=1)
    slopes = _flat([_slopes(reference, arrays, i, weights) for i in floats])
    total, inputs = (node * weights).sum(), [leaves[i] for i in floats]
    assert_allclose(_flat(evaluate(gradient(total, inputs), values)), slopes, rtol=1e-5, atol=1e-6)
    if compiled:
        others = [i for i in range(len(arrays)) if i not in floats]
        density = compile_density(total, inputs, [leaves[i] for i in others])
        got = density(_flat([arrays[i] for i in floats]), _flat([[], *[arrays[i] for i in others]]))
        assert_allclose(got[1:], slopes, rtol=1e-5, atol=1e-6)


def assert_curvature_agrees(function, array):
    """A compiled product with the Hessian, against differences of the compiled gradient."""
    x, direction = Placeholder("x", array.shape), reals(*array.shape, seed=2)
    node = function(x)
    (total,) = stabilise([(node * (reals(*node.shape, seed=1) if node.size > 6 else 1.0)).sum()])
    (slope,) = gradient(total, [x])
    both = compile_function([x], [slope, *gradient(slope, [x], direction)])
    high, low, at = (both(np.ravel(array + step * direction)) for step in (1e-4, -1e-4, 0))
    assert_allclose(at[x.size :], (high - low)[: x.size] / 2e-4, rtol=1e-4, atol=1e-5)
