"""The state of steps that update their variables one colour of elements at a time."""

from ppl.native.struct import DOUBLES, INTEGER, INTEGERS, REAL
from ppl.steps.state import STEP

# A step made of parts, each a kernel with a state of its own.
SEQUENCE = {**STEP, "program": INTEGERS, "n_parts": INTEGER, "n_stats": INTEGER, "tally": DOUBLES}

# Here `function` returns rows that add up to the log-density; see `ppl.graph.analysis.separable`.
SWEEP = {
    **STEP,
    "x": DOUBLES,
    "out": DOUBLES,  # the rows at `x`
    "kept": DOUBLES,  # the rows at the chain's position
    "row_starts": INTEGERS,
    "rows": INTEGERS,  # those of each element, end to end
    "n_colours": INTEGER,
    "colour_starts": INTEGERS,
    "members": INTEGERS,  # the elements of each colour, end to end
    "order": INTEGERS,  # of the colours
    "shuffle": INTEGER,
}

# How an element with finitely many values moves.
PROPOSE, PROPORTIONAL, EXACT = range(3)

FINITE = {
    **SWEEP,
    "kind": INTEGER,
    "flip_chance": REAL,
    "lowest": DOUBLES,  # of each element
    "counts": INTEGERS,  # of each element's values
    "logps": DOUBLES,  # of every value, for each member of a colour
}

WALK = {
    **SWEEP,
    "kind": INTEGER,
    "discrete": INTEGERS,
    "spread": DOUBLES,
    "scaling": DOUBLES,
    "acceptance": DOUBLES,  # summed since the last tuning
    "tune_interval": INTEGER,  # 0: no tuning
    "share": REAL,  # what one element adds to the step's statistics
}

SLICE = {
    **SWEEP,
    "width": DOUBLES,
    "adapt": INTEGER,
    "step_limit": INTEGER,
    "searches": DOUBLES,  # a SEARCH for each member of a colour
}

SEARCH = {
    "level": REAL,
    "left": REAL,
    "right": REAL,
    "steps_left": INTEGER,
    "steps_right": INTEGER,
    "done": INTEGER,
}
