"""Posteriors with several modes: the search for them, jumps between them, and labellings."""
