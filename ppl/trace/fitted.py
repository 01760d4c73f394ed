"""The data and model fingerprint that draws were fitted to, as far as they record them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.model.fingerprint import Fingerprint, checksum, checksum_of_labels
from ppl.trace.datasets import DATA_GROUPS
from ppl.trace.draws import Draws
from ppl.trace.grouped import FINGERPRINT, Grouped, has_groups
from ppl.trace.origin import origin_of_points
from ppl.trace.selection import groups, select


class Fitted:
    """The data of a trace or an InferenceData, and the fingerprint that a Dataset has too.

    A list of plain dicts has neither, and then nothing counts as changed.
    """

    def __init__(self, trace: Any) -> None:
        self.fingerprint = _fingerprint_of(trace)
        self.data: dict[str, Draws] = {}
        for group in DATA_GROUPS:
            if isinstance(trace, Grouped) and getattr(trace.origin, group):
                origin = trace.origin  # not the group, which `extend` may have replaced
                for name, x in getattr(origin, group).items():
                    values = np.asarray(x)[None, None]
                    self.data[name] = Draws(name, values, origin.dims.get(name), origin.coords)
            elif group in groups(trace):
                self.data |= select(trace, group=group, include_transformed=True)

    def values(self, name: str) -> np.ndarray | None:
        return self.data[name].values[0, 0] if name in self.data else None

    def checksum(self, name: str) -> str | None:
        """Of the data or observations of this name; None if the fit had none, or is unknown."""
        if self.fingerprint is not None:
            return (self.fingerprint["data"] | self.fingerprint["observed"]).get(name)
        return checksum(self.values(name)) if name in self.data else None

    def had_labels(self, dim: str, labels: Sequence[Any]) -> bool:
        """Whether the fitted model had just these labels, whatever the draws have been given."""
        known = self.fingerprint and self.fingerprint["labels"].get(dim)
        return bool(known) and known == checksum_of_labels(labels)


def _fingerprint_of(trace: Any) -> Fingerprint | None:
    if isinstance(trace, list | tuple):
        return origin_of_points(trace).fingerprint
    if isinstance(trace, Grouped):
        if trace.origin.fingerprint is not None or not trace.stores("posterior"):
            return trace.origin.fingerprint
        trace = trace._datasets.get("posterior")
    elif has_groups(trace):
        trace = next((trace[x] for x in ("posterior", "prior") if x in groups(trace)), None)
    text = getattr(trace, "attrs", {}).get(FINGERPRINT)
    return json.loads(text) if isinstance(text, str) else None
