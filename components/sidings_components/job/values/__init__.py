"""Kinds of column that only some databases have."""
