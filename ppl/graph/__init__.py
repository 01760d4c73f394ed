"""Expressions, the core operations on them, and their values and derivatives."""

from ppl.graph import ops
from ppl.graph.callback import Callback, NoGradient, calls_python
from ppl.graph.derivative import AUTOGRAD_LOCK, gradient, without_gradient
from ppl.graph.escapes import escaped, replace_values
from ppl.graph.evaluator import evaluate, evaluate_batch
from ppl.graph.expr import BOOL, FLOAT, INT, Expr, Shape, implements
from ppl.graph.named import Alias, Placeholder, Shared
from ppl.graph.op import Op, as_array, as_expr, compact, constant, constant_value, own_constant
from ppl.graph.ops.elementwise import Elementwise
from ppl.graph.ops.structure import broadcast_shapes
from ppl.graph.rewrite import Pass, all_values, single_value
from ppl.graph.stable_forms import stabilise
from ppl.graph.walk import dependents, freeze, is_random, leaves, rebuild, substitute, toposort
