"""Records, in SMILA's two XML versions and as JSON."""
