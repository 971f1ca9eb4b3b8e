"""Puts the parts together into a node. Only this package knows them all."""
