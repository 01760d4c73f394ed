"""Libraries that come with an extra, and the error that says how to install a missing one."""

from __future__ import annotations

import importlib
from types import ModuleType

# For each library, its extra and what to ask pip for.
_SOURCES = {
    "arviz": ("arviz", "arviz"),
    "formulaic": ("glm", "formulaic"),
    "graphviz": ("graphviz", "graphviz"),
    "jax": ("jax", "jax"),
    "pymc": ("pymc", "pymc"),
    "xarray": ("arviz", "arviz"),
}


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import a library that `purpose` needs, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        extra, requirement = _SOURCES[module]
        # Not `pip install ppl[extra]`: that name on PyPI is not this project.
        raise ImportError(
            f"{purpose} needs {module}, which could not be imported ({error}). Install it with "
            f"`pip install {requirement}`, or with `pip install '.[{extra}]'` in your clone of ppl."
        ) from error
