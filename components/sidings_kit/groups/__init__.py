"""Messages that wait for each other, as in a collection or a sequence."""
