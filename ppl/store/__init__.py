"""Traces on disk, as Zarr stores. `docs/store-format.md` describes the format."""

from ppl.store.files import StoreError
from ppl.store.loading import load_trace
from ppl.store.saving import save_trace

__all__ = ["StoreError", "load_trace", "save_trace"]
