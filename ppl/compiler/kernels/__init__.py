"""Routines that compiled models call. Only the kernel builder imports these modules."""
