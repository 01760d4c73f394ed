"""The comparison with PyMC's own compiled functions, which share no code with the bridge."""

import numpy as np

import ppl


def assert_same_density(source, is_start_random=False):
    """Converts, and compares the start, and the density and its gradient at a point beside it."""
    model = ppl.pymc.convert(source)
    start, rng = source.initial_point(), np.random.default_rng(5)
    ours = model.initial_point()
    assert ours.keys() == start.keys()
    for name, value in () if is_start_random else start.items():
        np.testing.assert_allclose(ours[name], value, atol=1e-6, err_msg=name)

    point = {
        name: x + rng.uniform(-0.3, 0.3, x.shape) if x.dtype.kind == "f" else x
        for name, x in start.items()
    }
    logp = source.compile_logp()
    expected = logp(point)
    assert np.isfinite(expected)
    np.testing.assert_allclose(model.logp(point), expected, rtol=1e-6)
    if names := [x.name for x in source.continuous_value_vars]:
        # Differences of PyMC's density, whose own gradient is slow to build and at times missing.
        slopes = model.dlogp(names)(point)
        direction = {name: rng.normal(size=point[name].shape) for name in names}
        up, down = (
            logp(point | {name: point[name] + h * x for name, x in direction.items()})
            for h in (1e-5, -1e-5)
        )
        along = slopes @ np.concatenate([np.ravel(x) for x in direction.values()])
        np.testing.assert_allclose(along, (up - down) / 2e-5, rtol=1e-5, atol=1e-5)
    return model
