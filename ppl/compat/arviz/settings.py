"""`az.rcParams` and the matplotlib styles that ArviZ registered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib.style

from ppl.common.choices import one_of
from ppl.common.old_keywords import log
from ppl.stats import defaults, interval_probability

_FIELDS = {
    "stats.hdi_prob": "hdi_prob",
    "stats.credible_interval": "hdi_prob",
    "stats.ci_prob": "hdi_prob",
    "stats.information_criterion": "ic",
    "stats.ic_scale": "ic_scale",
}
_CHOICES = {"ic": ("loo", "waic"), "ic_scale": ("log", "negative_log", "deviance")}


class RcParams(Mapping[str, Any]):
    """`pm.stats.defaults` under ArviZ's keys: `az.rcParams["stats.hdi_prob"] = 0.89`."""

    def __getitem__(self, key: str) -> Any:
        return getattr(defaults, _FIELDS[key])

    def __setitem__(self, key: str, value: Any) -> None:
        field = _FIELDS.get(key)
        if field == "hdi_prob":
            defaults.hdi_prob = interval_probability(value)
        elif field is not None:
            one_of(key, str(value).lower(), _CHOICES[field])
            setattr(defaults, field, value.lower())
        elif key.startswith(("data.", "plot.", "stats.ic_")):
            log.warning("rcParams[%r] has no effect in ppl.", key)
        else:
            raise KeyError(f"{key!r} is not a setting; ppl has {', '.join(_FIELDS)}.")

    def __iter__(self) -> Iterator[str]:
        return iter(_FIELDS)

    def __len__(self) -> int:
        return len(_FIELDS)

    def __repr__(self) -> str:
        return repr(dict(self))

    def update(self, settings: Mapping[str, Any]) -> None:
        for key, value in settings.items():
            self[key] = value


rcParams = RcParams()


@contextmanager
def rc_context(rc: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Change `rcParams` for the length of a `with` block."""
    before = dict(rcParams)
    try:
        rcParams.update(rc or {})
        yield
    finally:
        rcParams.update(before)


def add_styles() -> None:
    """Give ArviZ's style names to the nearest of matplotlib's own styles."""
    library: dict[str, Any] = matplotlib.style.library
    roomy = {"figure.figsize": (7.2, 4.8), "font.size": 12, "figure.constrained_layout.use": True}
    nearest = {
        "darkgrid": "seaborn-v0_8-darkgrid",
        "whitegrid": "seaborn-v0_8-whitegrid",
        "white": "seaborn-v0_8-white",
        "doc": "seaborn-v0_8-ticks",
        "docgrid": "seaborn-v0_8-whitegrid",
        "grayscale": "grayscale",
    }
    hues = "bluish brownish cyanish greenish orangish plasmish purplish redish royish viridish"
    palettes = ["colors", *hues.split()]
    nearest |= dict.fromkeys(palettes, "tableau-colorblind10")
    for name, base in nearest.items():
        if (style := f"arviz-{name}") not in library:
            settings = {**library[base], **({} if name in palettes else roomy)}
            library[style] = matplotlib.RcParams(settings)
            matplotlib.style.available.append(style)
