"""Folders, and the files in them."""
