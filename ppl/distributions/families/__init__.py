"""The distributions themselves, a few relatives to a file."""
