"""ArviZ's containers, and other draws from outside, as our own results."""

from __future__ import annotations

import copy
from typing import Any

from ppl.model import Model
from ppl.trace.datasets import DATA_GROUPS
from ppl.trace.fitted import Fitted
from ppl.trace.grouped import Group, Grouped, group_names, has_groups, read_group
from ppl.trace.origin import Origin
from ppl.trace.selection import select
from ppl.trace.trace import ARVIZ_STAT_NAMES, Trace


def as_grouped(data: Any) -> Grouped:
    """An InferenceData or a DataTree; as a trace if it has a posterior."""
    if "posterior" in group_names(data):
        return as_trace(data)
    groups = Grouped(Origin(fingerprint=Fitted(data).fingerprint))
    groups.add_groups({name: read_group(data, name) for name in group_names(data)})
    return groups


def as_trace(data: Any, model: Model | None = None) -> Trace:
    """A trace over the draws of ArviZ's container or anything else that `select` reads."""
    if isinstance(data, Trace):
        if model is not None and data.model is None:
            data = copy.copy(data)
            data.model = model
        return data
    posterior, own_names = select(data), {theirs: ours for ours, theirs in ARVIZ_STAT_NAMES.items()}
    names = group_names(data) if has_groups(data) else []
    found = {name: read_group(data, name) for name in names if name != "posterior"}
    stats = {own_names.get(k, k): x.source for k, x in found.pop("sample_stats", {}).items()}
    trace = Trace({name: x.source for name, x in posterior.items()}, stats)
    trace.model = model
    trace.origin = _origin_of(data, [posterior, *(found.pop(name, {}) for name in DATA_GROUPS)])
    trace.add_groups(found)
    attributes = getattr(data["posterior"] if "posterior" in names else data, "attrs", {})
    trace.report.n_tune = attributes.get("tuning_steps")
    trace.report.t_sampling = attributes.get("sampling_time")
    return trace


def _origin_of(data: Any, found: list[Group]) -> Origin:
    """From the posterior, the observed and the constant data."""
    variables = [draws for group in found for draws in group.values()]
    observed, constant = ({k: x.values[0, 0] for k, x in group.items()} for group in found[1:])
    return Origin(
        {draws.name: draws.dims for draws in variables},
        {dim: labels for draws in variables[::-1] for dim, labels in draws.coords.items()},
        observed,
        constant,
        fingerprint=Fitted(data).fingerprint,
    )
