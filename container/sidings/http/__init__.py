"""The ports on which a node serves HTTP."""
