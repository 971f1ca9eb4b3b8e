"""The node's log, on standard error."""

import json
import logging
from datetime import UTC, datetime

from sidings.api import redact
from sidings.cli.output import harmless


class _ForPeople(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that a message's text cannot pass for a line of the log.
        return harmless(redact(super().format(record))).replace("\n", "\n    ")


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": redact(super().format(record))}
        return json.dumps(line | {"flow": getattr(record, "flow", None)})


_FORMATS = {"text": _ForPeople, "json": _AsJson}


def start_logging(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_FORMATS[format]())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("sidings", "sidings_components", "sidings_kit"):
        logging.getLogger(name).setLevel(logging.INFO)
