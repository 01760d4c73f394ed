"""A scan written as a Python function, for tests of the graph and the compiler."""

from ppl.graph import FLOAT, Placeholder, as_expr
from ppl.graph.loop import iterate


def recurrence(step, first, sequences):
    """The states `step(state, *rows)`, one for each row of `sequences`, as a matrix.

    States are flat float vectors, and `first` is not among the result. `step` may use any outer
    expression.
    """
    first, sequences = as_expr(first).astype(FLOAT), [as_expr(x) for x in sequences]
    state = Placeholder("state", first.shape)
    rows = {Placeholder("row", x.shape[1:], x.dtype): x for x in sequences}
    next_state = as_expr(step(state, *rows)).astype(FLOAT)
    if next_state.shape != state.shape:
        raise ValueError(f"A step turned a state of shape {state.shape} into {next_state.shape}.")
    return iterate(state, next_state, first, rows)[0]
