"""The `jax` backend: a rewritten density as an XLA program. Importing its modules imports JAX."""
