"""What each database says of a table, and which of its types are known to keep a value."""
