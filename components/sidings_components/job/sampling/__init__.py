"""`sidings new flow`: reads one real file, and writes a flow that loads files like it."""
