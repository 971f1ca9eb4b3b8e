"""Python functions and XML files that a unit brings."""
