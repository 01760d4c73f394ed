"""`explain`: what `sample` would do with a model, and why."""

from __future__ import annotations

from ppl.inference.modes import explain_modes
from ppl.inference.planner import SWITCHES, plan_steps
from ppl.model import Model, modelcontext
from ppl.runner.draw_on import explain_drawing_on
from ppl.structure.recipe import REPAIRS


class Explanation(str):
    """Text that a notebook or a terminal shows line by line."""

    def __repr__(self) -> str:
        return str(self)


def explain(model: Model | None = None, draw_on: bool = True, **switches: bool) -> Explanation:
    """The plan of `sample` for a model: its step methods, and why each repair is used or not.

    `switches` are those of `sample`, such as `marginalize=False` or `refine_steps=False`.

    >>> print(pm.explain(model))
    """
    known = SWITCHES | {"draw_on", "refine_steps"}
    for name in switches.keys() - known:
        raise TypeError(f"explain() has no switch {name!r}; it has {', '.join(sorted(known))}.")
    model, on = modelcontext(model), frozenset(x for x in SWITCHES if switches.get(x, True))
    settings = {name: value for name, value in switches.items() if name not in SWITCHES}
    plan = plan_steps(model, switches=on, keywords=settings)
    steps, modes = plan.steps, "Did not search for modes: find_modes=False."
    if "find_modes" in on:
        steps, modes = explain_modes(model.joint(), steps)
    lines = [f"Step methods: {'; '.join(map(repr, steps)) or 'none'}."]
    decided = {decision.repair: decision.line for decision in plan.decisions}
    for repair in REPAIRS:
        if repair in decided:
            lines.append(decided[repair])
        elif repair.switch in on:
            lines.append(f"Found no {repair.subject}.")
        else:
            lines.append(f"Did not look for {repair.subject}: {repair.switch}=False.")
    lines += [decision.line for decision in plan.decisions if decision.repair is None]
    if not switches.get("refine_steps", True):
        lines.append("Will not take smaller steps in difficult places: refine_steps=False.")
    lines += [modes, explain_drawing_on(draw_on, model.joint())]
    return Explanation("\n".join(lines))
