"""`sample`: the arguments of `pymc.sample`, and ppl's sampler."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl import inference
from ppl.common.progress import silenced
from ppl.model import SamplingError
from ppl.model.joint.points import by_name
from ppl.model.missing import has_point_masses
from ppl.pymc.conversion import Conversion, read_model
from ppl.pymc.reference import initial_values
from ppl.pymc.tables import ConversionError

log = logging.getLogger("ppl")

OWN_KEYWORDS = {
    *("target_ess", "max_draws", "draw_on", "split_hmc"),
    *("reparameterize", "marginalize", "collapse", "latent_gaussian", "find_modes"),
}
# PyMC's and nutpie's names for the settings of NUTS that ppl has too.
_NUTS_SETTINGS = {
    "target_accept": "target_accept",
    "max_treedepth": "max_treedepth",
    "maxdepth": "max_treedepth",
}
_NEAREST_INITS = {"jitter+adapt_diag_grad": "auto", "advi_map": "advi"}
# These steer PyMC's compilers, processes and display, and cannot change a posterior.
_WITHOUT_EFFECT = {
    "progressbar_theme": None,
    "jitter_max_retries": 10,
    "keep_warning_stat": False,
    "mp_ctx": None,
    "blas_cores": "auto",
    "backend": None,
    "compile_kwargs": None,
}


def sample(
    draws: int = 1000,
    *,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: Any = True,
    progressbar_theme: Any = None,
    quiet: bool = False,
    step: Any = None,
    var_names: Sequence[str] | None = None,
    nuts_sampler: str | None = None,
    initvals: Any = None,
    init: str = "auto",
    jitter_max_retries: int = 10,
    n_init: int | None = None,
    trace: Any = None,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True,
    keep_warning_stat: bool = False,
    return_inferencedata: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    nuts_sampler_kwargs: Mapping[str, Any] | None = None,
    callback: Any = None,
    mp_ctx: Any = None,
    blas_cores: Any = "auto",
    model: Any = None,
    backend: str | None = None,
    compile_kwargs: Mapping[str, Any] | None = None,
    check: bool = True,
    **kwargs: Any,
) -> Any:
    """Sample a PyMC model with ppl. The arguments and the result are those of `pymc.sample`.

    ppl stands in for any `nuts_sampler`. `step`, `trace` and `callback` need PyMC's own loop, so
    they are a `ConversionError`, as is a model that `convert` refuses. `check` is as in
    `convert`; `target_ess` and the switches of the repairs are those of `ppl.sample`.

        with pymc_model:
            idata = ppl.pymc.sample(random_seed=1)
    """
    given, source = dict(locals()), read_model(model)
    from pymc import exceptions

    from ppl.pymc.results import as_result

    if not source.free_RVs:
        raise exceptions.SamplingError("The model has no free variables to sample.")
    for name, value in (("step", step), ("trace", trace), ("callback", callback)):
        if value is not None:
            raise ConversionError(f"`{name}` needs PyMC's own sampling loop.")
    if nuts_sampler not in (None, "pymc", "nutpie", "numpyro", "blackjax"):
        raise ValueError(f"nuts_sampler is {nuts_sampler!r}, which PyMC does not have.")
    if chains is None:
        chains = max(2, min(4, os.cpu_count() or 1) if cores is None else cores)
    init = _NEAREST_INITS.get(init, init)
    rng = _generator(random_seed)
    names = _recorded(source, var_names)
    idata_kwargs = dict(idata_kwargs or {})

    with silenced(quiet):
        settings = _settings(given)
        starts = _starts(source, initvals, rng)
        transformed = {x.name for x in source.value_vars} - {x.name for x in source.free_RVs}
        shows_transformed = not return_inferencedata or idata_kwargs.get("include_transformed")
        is_given = any(transformed & set(start) for start in starts)
        conversion = Conversion(
            source,
            check=check,
            recorded=names,
            initvals=starts[0] if starts else None,
            own_transforms=not (shows_transformed or is_given),
        )
    joint = conversion.model.joint()
    for x in joint.parameters:
        if has_point_masses(x.distribution):
            raise ConversionError(f"'{x.variable.name}' is continuous but has point masses.")
    if shows_transformed and var_names is None:
        names = [*(name for name in joint.values if name in transformed), *names]

    began = time.perf_counter()
    try:
        fit = inference.sample(
            draws,
            tune=tune,
            chains=chains,
            cores=cores,
            random_seed=int(rng.integers(2**62)),
            progressbar=bool(progressbar),
            quiet=quiet,
            var_names=list(dict.fromkeys([*joint.values, *names])),
            initvals=starts[0] if isinstance(initvals, Mapping) else starts or None,
            init=init,
            n_init=n_init if "advi" in str(init) else None,
            discard_tuned_samples=discard_tuned_samples,
            compute_convergence_checks=compute_convergence_checks,
            model=conversion.model,
            **settings,
        )
    except SamplingError as error:
        raise exceptions.SamplingError(str(error)) from error
    seconds = time.perf_counter() - began
    return as_result(fit, source, names, seconds, idata_kwargs if return_inferencedata else None)


def _generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**30, size=4)
    return np.random.default_rng(seed)


def _recorded(source: Any, var_names: Sequence[str] | None) -> list[str]:
    known = [x.name for x in source.unobserved_RVs]
    if var_names is None:
        return known
    if unknown := [name for name in var_names if name not in known]:
        raise ValueError(f"var_names has {unknown[0]!r}, which is not among: {', '.join(known)}.")
    return [name for name in known if name in var_names]


def _starts(source: Any, initvals: Any, rng: np.random.Generator) -> list[dict[str, Any]]:
    """The given starts by name, with numbers in the place of "prior" and "support_point"."""
    if initvals is None:
        return []
    starts = [by_name(x) for x in ([initvals] if isinstance(initvals, Mapping) else initvals)]
    for start in starts:
        if any(isinstance(x, str) or hasattr(x, "owner") for x in start.values()):
            values = initial_values(source, start, rng, {})
            start.update({rv.name: x for rv, x in values.items() if rv.name in start})
    return starts


def _settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """The settings of the sampler among the arguments, as keywords of `ppl.sample`."""
    for name, default in _WITHOUT_EFFECT.items():
        if arguments[name] and arguments[name] != default:
            log.warning("%s has no effect, since ppl samples this model.", name)
    given = dict(arguments["kwargs"])
    settings = {name: given.pop(name) for name in OWN_KEYWORDS if name in given}
    groups = [given.pop("nuts", None) or {}, arguments["nuts_sampler_kwargs"] or {}]
    for name, value in (pair for group in (*groups, given) for pair in group.items()):
        if name not in _NUTS_SETTINGS:
            raise ConversionError(f"ppl's sampler has no setting `{name}`.")
        if _NUTS_SETTINGS[name] in settings:
            raise ValueError(f"`{name}` was given twice.")
        settings[_NUTS_SETTINGS[name]] = value
    return settings
