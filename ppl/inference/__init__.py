"""From a model to draws and estimates."""

from ppl.inference.sampling import sample

__all__ = ["sample"]
