"""Continuing a trace, which must stay draws of one posterior."""

from __future__ import annotations

import dataclasses
from typing import Any

from ppl.common.version import __version__
from ppl.model import Joint, Model
from ppl.model.fingerprint import checksum_of_graph
from ppl.trace import Trace
from ppl.trace.draws import listing
from ppl.trace.origin import Origin

# Another release may write the same density as another graph, so it reads no record but its own.
_RECORD = f"density {__version__}"
_KINDS = {"prior": "priors", "likelihood": "a likelihood", "potential": "Potentials"}


def origin_of_fit(model: Model) -> Origin:
    """The model's origin, whose fingerprint also has checksums of the log-density."""
    origin, terms = Origin.of(model), sorted(model.joint().terms, key=lambda x: x.name)
    sums = {k: checksum_of_graph(k, [x.logp for x in terms if x.kind == k]) for k in _KINDS}
    fingerprint: Any = {**(origin.fingerprint or {}), _RECORD: sums}
    return dataclasses.replace(origin, fingerprint=fingerprint)


def check_continues(trace: Trace, origin: Origin, joint: Joint) -> None:
    """Refuse a trace of other data, labels or variables, or of another density."""
    refusal = "The trace cannot be continued, as"
    if difference := trace.origin.difference(origin):
        raise ValueError(f"{refusal} it was sampled with {difference}.")
    for name in trace.varnames:
        if trace.array(name).shape[2:] != joint.shapes.get(name):
            raise ValueError(f"{refusal} the model has no {name!r} of that shape.")
    then, now = (
        dict[str, Any](x.fingerprint or {}).get(_RECORD, {}) for x in (trace.origin, origin)
    )
    for kind in then:
        if then[kind] != now[kind]:
            names = listing([repr(x.name) for x in joint.terms if x.kind == kind], 5) or "none"
            raise ValueError(
                f"{refusal} it was sampled under {_KINDS[kind]} with other formulas or numbers "
                f"than the model's ({names}). To begin a new trace where that one ended, pass "
                "start=trace[-1]."
            )


def last_points(trace: Trace, joint: Joint) -> list[dict[str, Any]]:
    """The point at which each chain of `trace` ended."""
    names = [slot.name for slot in joint.layout]
    if absent := [name for name in names if name not in trace.varnames]:
        raise ValueError(f"The trace cannot be continued, as it does not hold {absent[0]!r}.")
    return [{name: trace.array(name)[i, -1] for name in names} for i in range(trace.nchains)]
