"""The `Trace`, predictive results, and one reader for anything that holds draws."""

from ppl.trace.draws import Draws as Draws
from ppl.trace.draws import MissingError as MissingError
from ppl.trace.export import extend as extend
from ppl.trace.export import to_inference_data, trace_to_dataframe
from ppl.trace.grouped import Predictive
from ppl.trace.report import Report
from ppl.trace.selection import groups as groups
from ppl.trace.selection import select as select
from ppl.trace.trace import MultiTrace, Trace

# Draws, MissingError, extend, groups and select serve the layers above, and are not public.
__all__ = [
    "MultiTrace",
    "Predictive",
    "Report",
    "Trace",
    "to_inference_data",
    "trace_to_dataframe",
]
