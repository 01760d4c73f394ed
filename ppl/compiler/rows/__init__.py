"""Sufficient statistics: sums over rows of data, done as far as possible at compile time."""

from ppl.compiler.rows.reduce import reduce_rows
