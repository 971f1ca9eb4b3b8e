"""Reshapes JSON with a jq program."""
