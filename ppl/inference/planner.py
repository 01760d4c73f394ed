"""The planner: from a model and the arguments of `sample` to repairs and step methods."""

from __future__ import annotations

import difflib
import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ppl.common.arguments import between
from ppl.common.progress import announce
from ppl.inference.starts import Init
from ppl.model import FreeVariable, Joint, Model
from ppl.native import single_threaded_blas
from ppl.steps.assign import assign_methods
from ppl.steps.exact_draw import ExactDraw
from ppl.steps.hmc.hamiltonian import HamiltonianStep, with_target_accept
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.protocol import StepMethod, flatten
from ppl.steps.split import screen
from ppl.steps.sweep.slice import Slice
from ppl.structure.latent.repair import LatentGaussianBlock, declined
from ppl.structure.recipe import REPAIRS, Recipe
from ppl.structure.repair import Decision, NoStructure
from ppl.structure.switches import continuous_switches, find_switches

log = logging.getLogger("ppl")


SWITCHES = frozenset(["find_modes", screen.SWITCH, *(repair.switch for repair in REPAIRS)])


class Planned(NamedTuple):
    steps: list[StepMethod]
    continuous: list[FreeVariable]  # those that an assigned step moves by gradients or as a block
    decisions: list[Decision]


def choose_steps(
    model: Model,
    step: Any,
    init: Init,
    target_accept: float | None,
    keywords: Mapping[str, Any],
    switches: frozenset[str] = SWITCHES,
    progressbar: bool = False,
    own_keywords: Iterable[str] = (),
    record: list[str] | None = None,
    backend: str = "native",
    cores: int | None = None,
) -> tuple[list[StepMethod], list[FreeVariable]]:
    """The user's steps followed by assigned ones, and the variables whose start is jittered.

    `own_keywords` are those of `sample`, to suggest in place of a misspelt one. `record` gains a
    line for each decision.
    """
    planned = plan_steps(
        model, step, switches, target_accept, init.metric, keywords, own_keywords, backend, cores
    )
    for decision in planned.decisions:
        _announce(decision, progressbar)
        if record is not None:
            record.append(decision.line)
    return planned.steps, planned.continuous if init.jitter else []


def plan_steps(
    model: Model,
    step: Any = None,
    switches: frozenset[str] = SWITCHES,
    target_accept: float | None = None,
    metric: str = "auto",
    keywords: Mapping[str, Any] | None = None,
    own_keywords: Iterable[str] = (),
    backend: str = "native",
    cores: int | None = None,
) -> Planned:
    """The repairs that are switched on and pay, and step methods for what is left."""
    joint, steps = model.joint(), [] if step is None else flatten(step)
    groups = assign_methods(model, steps)
    steps = [x for x in steps if len(joint.layout.indices(x.vars))]
    settings = _settings(list(groups), keywords or {}, own_keywords)
    nuts = settings.get(NUTS, {})
    needs_nuts = bool(nuts) or target_accept is not None or metric != "auto"
    if NUTS in groups and "scaling" not in nuts:
        nuts.setdefault("reparameterize", "reparameterize" in switches)
        nuts.setdefault("refine_steps", "reparameterize" in switches)
    if NUTS in groups and metric != "auto":
        nuts.setdefault("metric", metric)
    elif metric != "auto":
        log.warning("init sets the metric only of a NUTS step that sample() assigns itself.")

    moved = frozenset(v.value_name for v in groups.get(NUTS, []))
    recipe: Any = Recipe(moved, _allowed(switches, step, groups, settings))
    own = [x.target(joint) for x in steps if isinstance(x, HamiltonianStep)]
    decisions = [decision for target in own for decision in target.decisions]
    first: list[StepMethod] = []
    restore, has_many_rows = ExactDraw, False
    jumping = _jumping(joint, recipe, groups.get(Slice, []))
    if screen.SWITCH in recipe.switches and not needs_nuts and not jumping:
        others = [v for method, group in groups.items() if method is not NUTS for v in group]
        if plain := screen.costly_nuts(model, recipe, nuts, others, backend):
            from ppl.steps.split.choice import choose_split

            split, decision = choose_split(joint, plain, backend, cores)
            decisions.append(decision)
            has_many_rows = plain.recipe == recipe
            if split is not None:
                if (block := recipe.target(joint).block) is not None:
                    passed_over = declined(
                        joint, block, "split HMC needs fewer passes over the data"
                    )
                    decisions.append(passed_over._replace(repair=LatentGaussianBlock))
                first, groups[NUTS], recipe = [split], [], split.recipe
    if (block := recipe.target(joint).block) is not None:
        from ppl.steps.latent.choice import fit_block
        from ppl.steps.latent.restore import RestoreLatents

        try:
            if jumping and block.cases is None:
                raise NoStructure("they change too much with a switch point or an indicator")
            with single_threaded_blas():
                fitted = fit_block(model, recipe, needs_nuts)
        except NoStructure as reason:
            decisions.append(
                declined(joint, block, str(reason))._replace(repair=LatentGaussianBlock)
            )
            recipe = recipe._replace(switches=recipe.switches - {LatentGaussianBlock.switch})
        else:
            if isinstance(fitted, StepMethod):
                first, groups[NUTS], jumping = [fitted], [], []
            else:
                recipe, restore = fitted, RestoreLatents

    target = recipe.target(joint)
    for method, group in groups.items():
        values = {v: joint.values[v.value_name] for v in group}
        if left := [
            v for v, x in values.items() if x not in target.draws or x.name in target.moved
        ]:
            made = method(left, model=model, **settings[method])
            if isinstance(made, NUTS):
                made.recipe, made.has_many_rows = recipe, has_many_rows
            (first if isinstance(made, NUTS) and (target.draws or jumping) else steps).append(made)
    # The step on the marginal, the exact draw, and only then the steps that read it.
    steps = [*first, *([restore(model, recipe)] if target.draws else []), *steps]
    if jumping:
        from ppl.steps.switches.method import SwitchJumps

        steps.append(jumps := SwitchJumps(model, jumping, moved))
        decisions.append(jumps.decision())

    if target_accept is not None:
        steps = with_target_accept(steps, between("target_accept", target_accept, high=1.0))
        if not any(isinstance(step, HamiltonianStep) for step in steps):
            log.warning("target_accept has no effect, as no variable is sampled with NUTS.")
    continuous = [v for v in model.free_variables() if v.value_name in target.moved]
    return Planned(steps, continuous, [*target.decisions, *decisions])


def _jumping(joint: Joint, recipe: Recipe, sliced: list[FreeVariable]) -> list[str]:
    """The switches that need jumps, unless independence proposals reach their far regions."""
    if "find_modes" not in recipe.switches:
        return []
    continuous = {v.value_name for v in sliced} & continuous_switches(joint) if sliced else ()
    return find_switches(joint, recipe.target(joint), continuous)


def _allowed(
    switches: frozenset[str],
    step: Any,
    groups: Mapping[type[StepMethod], list[FreeVariable]],
    settings: Mapping[type[StepMethod], Mapping[str, Any]],
) -> frozenset[str]:
    """The repairs that leave the step methods which the user asked for as they are."""
    if step is not None:
        switches &= {"reparameterize"}
    if any(settings[method] for method, group in groups.items() if group[0].is_discrete):
        switches -= {"marginalize"}
    if settings.get(NUTS, {}).get("reparameterize"):
        return switches | {"reparameterize"}
    return switches - {"reparameterize", "collapse", "latent_gaussian"}


def _announce(decision: Decision, progressbar: bool) -> None:
    if decision.is_costly:
        log.warning("%s", decision.line)
    else:
        announce(decision.line, progressbar and decision.is_used)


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
