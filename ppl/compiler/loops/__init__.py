"""A graph as loops over memory: the program, how it is built, and its schedule."""
