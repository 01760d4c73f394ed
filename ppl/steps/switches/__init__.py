"""Jumps between the regions that a switch point divides a posterior into."""
