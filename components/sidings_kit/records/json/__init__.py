"""JSON, and JSON Lines."""
