"""Calling and serving HTTP."""
