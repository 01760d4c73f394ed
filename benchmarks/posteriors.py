"""The jobs of the benchmarks that compare effective draws per second."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks import cmdstan
from benchmarks.models import Case, by_hand, fields, hard, ode, reference, regressions, repairs
from benchmarks.records import BY_HAND, DEFAULT
from benchmarks.runner import Job, draws_file
from benchmarks.runs import CORES, Limits, Run, Sampler
from benchmarks.samplers import DENSE, LOW_RANK, with_numpyro, with_nutpie, with_ppl, with_pymc

PEERS: dict[str, tuple[Callable[[Case, Limits], Sampler], list[str]]] = {
    "nutpie": (with_nutpie, [LOW_RANK]),
    "numpyro": (with_numpyro, [DENSE]),
    "cmdstan": (cmdstan.with_cmdstan, [DENSE]),
    "pymc": (with_pymc, []),
}
# With over 100 parameters, warm-up has too few draws to estimate a dense metric.
WIDE = {"radon_all", "irt_2pl", "sim_counts", "disease_map", "uk_drivers"}
ROWS, FEWER_ROWS = 100_000, 6000


def ours(model: str, case: Case) -> Job:
    return Job(model, "ppl", partial(with_ppl, case), known=case.known)


def peer(model: str, tool: str, case: Case, cut: float, form: str = DEFAULT) -> Job:
    sampler, metrics = PEERS[tool]
    metrics = [x for x in metrics if x != DENSE or model not in WIDE]
    settings = [form, *(x if form == DEFAULT else f"{form}, {x}" for x in metrics)]
    program = case.name if tool == "cmdstan" else ""
    return Job(model, tool, partial(sampler, case, Limits(cut)), settings, case.known, program)


def hard_jobs(options: Namespace) -> Iterator[Job]:
    cut = options.cut or 8
    for model, case in hard.cases(options.posteriordb).items():
        yield ours(model, case)
        is_discrete = model in ("volatility_regimes", "bird_counts")
        yield peer(model, "pymc" if is_discrete else "nutpie", case, cut)
        rewritten = replace(case, declare=by_hand.FORMS[model])
        for tool in "nutpie", "numpyro":
            yield peer(model, tool, rewritten, cut, BY_HAND)


def reference_jobs(options: Namespace) -> Iterator[Job]:
    for model, case in (reference.cases(options.posteriordb) | regressions.SIMULATED).items():
        yield ours(model, case)
        for tool in "nutpie", "numpyro", "cmdstan":
            yield peer(model, tool, case, options.cut or 10)


def field_jobs(options: Namespace) -> Iterator[Job]:
    cut = options.cut or 40
    for case in fields.CASES:
        yield ours(case.name, case)
        yield peer(case.name, "nutpie", case, cut)
        if form := fields.BY_HAND.get(case.name):
            yield peer(case.name, "nutpie", replace(case, declare=form), cut, BY_HAND)


def _judged_on_fewer(few: Case, many: Case) -> Sampler:
    large, small = with_ppl(many), with_ppl(few)

    def run(setting: str, seed: int) -> Run:
        whole = large(setting, seed)
        note = "; ".join(filter(None, [whole.note, f"judged on {FEWER_ROWS} rows"]))
        return replace(whole, draws=small(setting, seed).draws, note=note)

    return run


def _estimated(tool: str, few: Case, many: Case, cut: float) -> Sampler:
    """The gradients of a whole run on fewer rows, at the pace of a brief run on all of them."""
    sampler, brief = PEERS[tool][0], Limits(60, tune=20, draws=5, depth=4)
    small, timed = sampler(few, Limits(cut)), sampler(many, brief)(DEFAULT, 1)
    # No tool counts the gradients that find a step size, or one that starts an iteration.
    pace = timed.seconds / ((timed.gradients or 0) + CORES * 50)

    def run(setting: str, seed: int) -> Run:
        whole = small(setting, seed)
        note = "; ".join(filter(None, [whole.note, f"estimated from {FEWER_ROWS} rows"]))
        seconds = pace * (whole.gradients or 0)
        return replace(whole, seconds=seconds, compiling=timed.compiling, note=note)

    return run


def large_jobs(options: Namespace) -> Iterator[Job]:
    for family, groups in ("logistic", 0), ("negative binomial", 500), ("student t", 500):
        model = family.replace(" ", "_") + "_groups" * bool(groups)
        many = regressions.sized(family, ROWS, groups=groups)
        few = regressions.sized(family, FEWER_ROWS, groups=groups * FEWER_ROWS // ROWS)
        yield Job(model, "ppl", partial(_judged_on_fewer, few, many))
        for tool in "nutpie", "numpyro", "cmdstan":
            estimate = partial(_estimated, tool, few, many, options.cut or 40)
            yield replace(peer(model, tool, many, 0), prepare=estimate)


def ode_jobs(options: Namespace) -> Iterator[Job]:
    for case, draws in ode.CASES:
        yield ours(case.name, case)
        start = draws_file(["ode", case.name, "ppl", DEFAULT])
        prepare = partial(cmdstan.with_head_start, case, draws, start)
        yield Job(case.name, "cmdstan", prepare, [DENSE], program=case.name)


def repair_jobs(options: Namespace) -> Iterator[Job]:
    off = ["reparameterize", "marginalize", "collapse", "latent_gaussian", "find_modes", "draw_on"]
    plain = partial(with_ppl, target_accept=0.8, **dict.fromkeys(off, False))
    for model, case in (repairs.HIERARCHIES | repairs.DISCRETE).items():
        yield ours(model, case)
        yield Job(model, "ppl", partial(plain, case), ["no repair"], case.known)
        if model in repairs.HIERARCHIES:
            non_centred = replace(case, load=lambda: {"non_centred": True})
            yield Job(model, "ppl", partial(plain, non_centred), [BY_HAND])
