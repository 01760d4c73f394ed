"""Loop-carried scalars of a scan, which can stay in registers from one iteration to the next."""

from __future__ import annotations

from ppl.compiler.loops.memory import Buffer, View
from ppl.compiler.loops.program import Store, Value
from ppl.compiler.loops.schedule import Loop


def carried_values(loop: Loop) -> dict[Value, Value]:
    """Each such load, with the value that was stored. Going through memory doubles a short step."""
    moving = set(loop.repeat.moving)
    stores = [step for step in loop.repeat.body.statements if isinstance(step, Store)]
    stores = [store for store in stores if store.target.buffer in moving]
    if any(store.combine or store.target.shape for store in stores):
        return {}
    stored = {_place(store.target, 0): store.value for store in stores}
    return {
        value: stored[_place(value.detail, 1)]
        for value in loop.repeat.body.values.values()
        if value.op == "load" and not value.domain and value.detail.buffer in moving
        if _place(value.detail, 1) in stored
    }


def _place(view: View, turn: int) -> tuple[Buffer | None, int, int]:
    row = view.buffer
    return row.parent, row.step, row.start + view.offset + turn * row.step
