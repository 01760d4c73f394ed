"""Non-reversible parallel tempering."""
