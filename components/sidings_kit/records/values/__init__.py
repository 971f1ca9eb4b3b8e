"""The grammar of values: what a cell may say, for each kind of column. No I/O."""
