"""Structure found in a model's graph, and the repairs that `sample` makes with it."""
