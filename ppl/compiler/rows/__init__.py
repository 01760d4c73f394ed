"""Work that the data makes unnecessary: sums over rows, done as far as possible ahead of time."""

from ppl.compiler.rows.reduce import reduce_rows
