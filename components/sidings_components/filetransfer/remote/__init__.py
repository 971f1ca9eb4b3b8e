"""Folders whose files are copied rather than moved: those on a server, and local ones that are only read."""
