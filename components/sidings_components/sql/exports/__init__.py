"""Streams the rows of a query into files, which leave as attachments."""
