"""Draws from conditional distributions: conjugate ones, and those of finite support."""
