"""Parquet."""

import os

from sidings.api import import_extra

# pyarrow's own allocator holds on to 60 MB more while pages are decoded. Only this reaches the reader of pages.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
# Says what to install, before the modules here import it.
import_extra("pyarrow", "parquet")
