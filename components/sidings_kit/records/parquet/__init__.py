"""Parquet."""

from sidings.api import import_extra

# Says what to install, before the modules here import it.
import_extra("pyarrow", "parquet")
