"""Questions about a graph: signs, ranges, degrees, dependence, and its form for many rows."""
