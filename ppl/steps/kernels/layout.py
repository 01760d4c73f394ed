"""The memory that a chain shares with the kernels of its steps.

Every step's kernel is `status = step(chain, state)`, with `chain` laid out as CHAIN and
`state` as STEP followed by the step's own fields.
"""

from ppl.native.struct import ADDRESS, DOUBLES, INTEGER, INTEGERS, WORDS

# What a kernel returns. Only after OK is the draw complete.
OK = 0
STOPPED = 1  # the stop flag was set
FAILED = 2  # Python code called from the kernel raised an exception

CHAIN = {
    "position": DOUBLES,  # all free variables, unconstrained
    "size": INTEGER,
    "rng": WORDS,
    "draw": INTEGER,  # draws finished so far, warm-up included
    "tune": INTEGER,  # length of the warm-up
    "stale": INTEGER,  # 1 if the position may have changed since this step last ran
    "stop": INTEGERS,  # a flag that another thread sets
    "stats": DOUBLES,  # this draw's statistics, of all steps end to end
    "n_stats": INTEGER,
    "program": INTEGERS,  # the addresses of each step's kernel and state
    "n_steps": INTEGER,
}

STEP = {
    "function": ADDRESS,  # the density, with the compiler's calling convention
    "data": ADDRESS,
    "work": DOUBLES,
    "indices": INTEGERS,  # where the step's variables are in the position
    "size": INTEGER,
    "stats": DOUBLES,  # the step's part of the chain's statistics
}
