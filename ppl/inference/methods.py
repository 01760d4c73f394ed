"""The step methods of a run, from the arguments of `sample`."""

from __future__ import annotations

import difflib
import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from ppl.common.arguments import between
from ppl.common.progress import report_stream
from ppl.inference.starts import Init
from ppl.model import FreeVariable, Model
from ppl.steps.assign import assign_methods
from ppl.steps.exact_draw import ExactDraw
from ppl.steps.hmc.hamiltonian import HamiltonianStep, with_target_accept
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.protocol import StepMethod, flatten
from ppl.structure.recipe import Recipe
from ppl.structure.repair import Decision

log = logging.getLogger("ppl")


def choose_steps(
    model: Model,
    step: Any,
    init: Init,
    target_accept: float | None,
    keywords: Mapping[str, Any],
    reparameterize: bool = True,
    marginalize: bool = True,
    progressbar: bool = False,
    own_keywords: Iterable[str] = (),
) -> tuple[list[StepMethod], list[FreeVariable]]:
    """The user's steps followed by assigned ones, and the variables whose start is jittered.

    `own_keywords` are those of `sample`, to suggest in place of a misspelt one.
    """
    steps = [] if step is None else flatten(step)
    groups = assign_methods(model, steps)
    steps = [x for x in steps if len(model.joint().layout.indices(x.vars))]
    settings = _settings(list(groups), keywords, own_keywords)
    if NUTS in groups and "scaling" not in settings[NUTS]:
        settings[NUTS].setdefault("reparameterize", reparameterize)
        settings[NUTS].setdefault("refine_steps", reparameterize)
    if NUTS in groups and init.metric != "auto":
        settings[NUTS].setdefault("metric", init.metric)
    elif init.metric != "auto":
        log.warning("init sets the metric only of a NUTS step that sample() assigns itself.")
    joint, recipe = model.joint(), _repairs(groups, settings, marginalize and step is None)
    target = recipe.target(joint)
    decisions = [
        x for own in steps if isinstance(own, HamiltonianStep) for x in own.target(joint).decisions
    ]
    for method, group in groups.items():
        group[:] = [v for v in group if joint.values[v.value_name] not in target.draws]
        steps += [method(group, model=model, **settings[method])] if group else []
        if group and isinstance(steps[-1], NUTS):
            steps[-1].recipe = recipe
    if target.draws:  # NUTS on the marginal, the exact draw, and only then the steps that read it
        first = [x for x in steps if isinstance(x, NUTS)]
        steps = [*first, ExactDraw(model, recipe), *(x for x in steps if x not in first)]

    if target_accept is not None:
        steps = with_target_accept(steps, between("target_accept", target_accept, high=1.0))
        if not any(isinstance(step, HamiltonianStep) for step in steps):
            log.warning("target_accept has no effect, as no variable is sampled with NUTS.")
    for decision in [*decisions, *target.decisions]:
        _announce(decision, progressbar)
    return steps, groups.get(NUTS, []) if init.jitter else []


def _repairs(
    groups: Mapping[type[StepMethod], list[FreeVariable]],
    settings: Mapping[type[StepMethod], Mapping[str, Any]],
    marginalize: bool,
) -> Recipe:
    # Settings for a step method of discrete variables ask for that method.
    asked = any(settings[method] for method, group in groups.items() if group[0].is_discrete)
    switches = {
        "marginalize": marginalize and not asked,
        "reparameterize": settings.get(NUTS, {}).get("reparameterize", False),
    }
    moved = frozenset(v.value_name for v in groups.get(NUTS, []))
    return Recipe(moved, frozenset(name for name, is_on in switches.items() if is_on))


def _announce(decision: Decision, progressbar: bool) -> None:
    """Log what a repair did, and show it beside the progress report if the log will not."""
    log.log(logging.WARNING if decision.is_costly else logging.INFO, "%s", decision.line)
    is_logged = decision.is_costly or (log.isEnabledFor(logging.INFO) and log.hasHandlers())
    if progressbar and not is_logged:
        print(decision.line, file=report_stream(), flush=True)


def _settings(
    methods: list[type[StepMethod]], keywords: Mapping[str, Any], own_keywords: Iterable[str]
) -> dict[type[StepMethod], dict[str, Any]]:
    """Share out the keywords that `sample` does not know among the methods that it assigns."""
    settings: dict[type[StepMethod], dict[str, Any]] = {method: {} for method in methods}
    by_name = {method.__name__.lower(): method for method in methods}
    for key, value in keywords.items():
        if key in by_name:
            if not isinstance(value, Mapping):
                raise TypeError(f"{key} must be a dict of arguments, not {value!r}")
            settings[by_name[key]].update(value)
            continue
        takers = [method for method in methods if key in _arguments(method)]
        if not takers:
            known = [*by_name, *(name for method in methods for name in _arguments(method))]
            known += own_keywords
            close = difflib.get_close_matches(key, known, n=1)
            close = close or [name for name in known if key in name.split("_")]
            assigned = ", ".join(method.__name__ for method in methods) or "none"
            raise TypeError(
                f"sample() has no argument {key!r}, nor has a step method that it assigned "
                f"({assigned})." + (f" Did you mean {close[0]!r}?" if close else "")
            )
        settings[NUTS if NUTS in takers else takers[0]][key] = value
    return settings


def _arguments(method: type) -> list[str]:
    return [
        name
        for base in method.__mro__[:-1]
        for name, parameter in inspect.signature(base).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD and name not in ("vars", "model")
    ]
