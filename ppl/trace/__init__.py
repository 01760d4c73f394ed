"""The `Trace`, predictive results, and one reader for anything that holds draws."""

from ppl.trace.draws import Draws, MissingError
from ppl.trace.export import extend, to_inference_data, trace_to_dataframe
from ppl.trace.grouped import Predictive
from ppl.trace.report import Report
from ppl.trace.selection import groups, select
from ppl.trace.trace import MultiTrace, Trace
