"""Takes rows from a table as they come: by marking them, or by following a cursor."""
