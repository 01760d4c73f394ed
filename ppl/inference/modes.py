"""The search for modes as a part of `sample`: when it is made, and what is reported of it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from ppl.common.progress import announce
from ppl.inference.arguments import Arguments
from ppl.model import Joint
from ppl.steps.chain import Plan
from ppl.steps.modes.survey import Survey, survey
from ppl.steps.protocol import StepMethod
from ppl.trace import Trace

log = logging.getLogger("ppl")


def with_modes(arguments: Arguments, plan: Plan, states: np.ndarray) -> tuple[Plan, np.ndarray]:
    """The plan and the chains' start states, changed to suit the modes. Sets `arguments.survey`."""
    given = arguments.given
    if not given.find_modes or given.step is not None or not plan.steps:
        return plan, states
    is_chosen = arguments.init.at_map or arguments.init.by_advi or any(arguments.starts)
    is_chosen |= any(x.variable.initval is not None for x in plan.joint.parameters)
    is_warm = arguments.earlier is not None
    found = survey(plan, states if is_chosen else None, is_warm, given.progressbar)
    arguments.survey = found
    if not found.places:
        log.debug("%s", found.line)
        return plan, states
    announce(found.line, given.progressbar)
    if list(found.steps) != plan.steps:
        earlier, plan = plan, Plan(plan.joint, found.steps, plan.backend)
        plan.compile_seconds += earlier.compile_seconds
    numbers: Sequence[int] = arguments.options.numbers
    return plan, states if is_chosen else found.starts(plan, states, numbers)


def with_one_mode(arguments: Arguments, plan: Plan, states: np.ndarray) -> tuple[Plan, np.ndarray]:
    """`with_modes` for split HMC, which gives way to NUTS if there may be a second mode."""
    from ppl.steps.split.choice import planning, starts_agree
    from ppl.steps.split.method import SplitHMC

    with planning(arguments.cores):
        plan, states = with_modes(arguments, plan, states)
        step, found = plan.steps[0], arguments.survey
        if not isinstance(step, SplitHMC):
            return plan, states
        line = None
        if found and found.steps[0] is not step:  # it met several tops, and could measure none
            line = found.line
        elif not (found and found.has_searched) and not starts_agree(plan, states):
            line = "The chains' starts lead to different places, so NUTS samples, not split HMC."
        if line:
            announce(line, arguments.given.progressbar)
            arguments.decisions.append(line)
            return Plan(plan.joint, [step.nuts, *plan.steps[1:]], plan.backend), states
    return plan, states


def explain_modes(joint: Joint, steps: Sequence[StepMethod]) -> tuple[list[StepMethod], str]:
    """The steps that `sample` would end up with, and its line about modes."""
    if not steps:
        return [], "Did not search for modes: there is nothing to sample."
    found = survey(Plan(joint, steps))
    return list(found.steps), " ".join(filter(None, [found.line, found.warning]))


def report_modes(found: Survey | None, trace: Trace) -> None:
    """Name the modes in the trace's report, with the share of the draws in each."""
    if found is None:
        return
    trace.report.warnings += [found.warning] if found.warning else []
    if len(found.places) > 1:
        kept = trace[len(trace) - min(trace.report.n_draws or 0, len(trace)) :]
        trace.report.modes = found.report(next(iter(kept.stat_arrays("mode")), None))
