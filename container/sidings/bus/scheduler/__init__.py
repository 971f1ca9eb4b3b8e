"""Decides what runs, what is read and what commits next. It has no threads, locks, clock or I/O."""
