"""The tests run beside ArviZ 0 and ArviZ 1, whose containers and functions differ."""

import arviz as az
import pytest

IS_EARLY = az.__version__.startswith("0.")
early_arviz = pytest.mark.skipif(not IS_EARLY, reason="its reference is ArviZ 0")


def from_dict(posterior=None, dims=None, coords=None, **groups):
    """The installed ArviZ's own container."""
    groups = ({} if posterior is None else {"posterior": posterior}) | groups
    if IS_EARLY:
        return az.from_dict(**groups, dims=dims, coords=coords)
    return az.from_dict(groups, dims=dims, coords=coords)
