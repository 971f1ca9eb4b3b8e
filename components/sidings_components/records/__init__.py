"""Splits a file into messages, and writes messages as one file."""
