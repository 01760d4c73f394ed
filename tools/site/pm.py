"""ppl under the name that users type. `LiveObjects` in reference.py fills it in."""
