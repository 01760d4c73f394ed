"""One group of draws as an `xarray.Dataset`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ppl.compat.arviz.conversions import Labels, as_group, convert_to_inference_data
from ppl.trace.datasets import to_dataset
from ppl.trace.grouped import has_groups


def convert_to_dataset(
    obj: Any, *, group: str = "posterior", coords: Labels = None, dims: Labels = None
) -> Any:
    """A group of a trace or an InferenceData, or a dict or array of draws, as a Dataset."""
    if has_groups(obj) and not coords and not dims:
        return obj[group]
    return convert_to_inference_data(obj, group=group, coords=coords, dims=dims)[group]


def dict_to_dataset(
    data: Mapping[str, Any], *, attrs: Labels = None, coords: Labels = None, dims: Labels = None
) -> Any:
    """A dict of `(chain, draw, ...)` arrays as a Dataset."""
    return to_dataset(as_group("posterior", data, dims, coords), attrs=attrs)
