"""`explain`: what `sample` would do with a model, and why."""

from __future__ import annotations

from ppl.inference.planner import plan_steps
from ppl.model import Model, modelcontext
from ppl.runner.draw_on import explain_drawing_on
from ppl.structure.recipe import REPAIRS


class Explanation(str):
    """Text that a notebook or a terminal shows line by line."""

    def __repr__(self) -> str:
        return str(self)


def explain(model: Model | None = None, draw_on: bool = True, **switches: bool) -> Explanation:
    """The plan of `sample` for a model: its step methods, and why each repair is used or not.

    `switches` are those of `sample`, such as `marginalize=False`.

    >>> print(pm.explain(model))
    """
    known = list(dict.fromkeys(repair.switch for repair in REPAIRS))
    for name in switches.keys() - known:
        raise TypeError(f"explain() has no switch {name!r}; it has {', '.join(known)}.")
    on = frozenset(name for name in known if switches.get(name, True))
    plan = plan_steps(modelcontext(model), switches=on)
    lines = [f"Step methods: {'; '.join(map(repr, plan.steps)) or 'none'}."]
    decided = {decision.repair: decision.line for decision in plan.decisions}
    for repair in REPAIRS:
        if repair in decided:
            lines.append(decided[repair])
        elif repair.switch in on:
            lines.append(f"Found no {repair.subject}.")
        else:
            lines.append(f"Did not look for {repair.subject}: {repair.switch}=False.")
    lines.append(explain_drawing_on(draw_on, modelcontext(model).joint()))
    return Explanation("\n".join(lines))
