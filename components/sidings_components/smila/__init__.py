"""What the router and the listener share: SMILA's records, rules and pipelines."""
