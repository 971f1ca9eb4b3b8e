"""The settings that say how a file is loaded, beside those for reading it."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Literal

from sidings.api import Settings, setting
from sidings_kit.records.rules import Fill, ReadingRules


class DeclaredColumn(Settings):
    """A column of the table that the job creates if it is missing or, with no table, of `incoming`."""

    name: str = setting("The column's name.")
    type: str = setting(
        "VARCHAR(n), CHAR(n), TEXT, SMALLINT, INTEGER, BIGINT, DECIMAL(p, s), DOUBLE, BOOLEAN, DATE, TIME or TIMESTAMP."
    )
    required: bool = setting("Makes it NOT NULL.", default=False)


class Reject(Settings):
    """A rule by which rows of `incoming` are rejected."""

    where: str = setting("An SQL condition on a row of `incoming`. A row is rejected if it is true, or NULL.")
    because: str = setting("The reason that such a row is given.")


class Rules(ReadingRules):
    """How a file is read and loaded. None means not said, so that `files` can override one rule at a time."""

    table: str | None = setting("The table, as `name` or `schema.name`.", default=None)
    column: tuple[DeclaredColumn, ...] = setting(
        "A column with which a missing table is created or, with no table, a column of `incoming`.", default=()
    )
    reject: tuple[Reject, ...] = setting("Rejects the rows of `incoming` that meet a condition.", default=())
    statement: tuple[str, ...] = setting(
        "SQL that takes the checked rows from the table `incoming`, in the load's transaction. It may use "
        "`:file_name`, `:origin`, `:receipt` and the parts of the file's name.",
        default=(),
    )
    name: str | None = setting(
        "The name under which a job with no table keeps its receipts: by default, that of its endpoint. Also what "
        "messages call a Talend export.",
        default=None,
    )
    mode: Literal["insert", "upsert", "replace"] | None = setting(
        "`insert`, the default, adds rows. `upsert` updates those whose key exists. `replace` first deletes what "
        "earlier files of this name and origin loaded.",
        default=None,
    )
    replace_by: tuple[str, ...] = setting(
        "A part of the file's name. With `replace`, files of one origin that agree in these parts replace each other.",
        default=(),
    )
    key: tuple[str, ...] = setting(
        "A column of the key that `upsert` matches, if not the primary key. A created table gets it as its own.",
        default=(),
    )
    allow_repeats: bool | None = setting("Loads a file that repeats the rows of an earlier one.", default=None)
    allow_no_line_end: bool | None = setting(
        "Never takes a last line without a line end as a sign that the file was cut.", default=None
    )
    allow_skipped_rows: bool | None = setting(
        "Lets the table's triggers drop rows. They are counted as skipped.", default=None
    )
    rejects: Path | None = setting(
        "Loads the good rows of a faulty file, and writes the others below this folder.", default=None
    )

    def check_together(self) -> None:
        super().check_together()
        if self.statement and not (self.table or self.column):
            raise self.error("statement", "with no table, declare each column of incoming.")
        if self.mode != "replace":
            if self.replace_by:
                raise self.error("replace_by", "replace-by needs the mode replace.")
            return
        if not (self.marks_of_file or self.statement):
            raise self.error(
                "mode",
                "replace must know which rows a file loaded. Fill a column from the receipt, or one from the "
                "file-name and one from the origin.",
            )
        if self.rejects and not self.replace_by:
            raise self.error(
                "rejects", "replace cannot go with rejects: the fixed rows would replace the good ones. Set replace-by."
            )

    @property
    def is_mapped(self) -> bool:
        return bool(self.statement or self.reject)

    @property
    def target(self) -> str:
        """What receipts are kept under. Empty if these rules load nothing."""
        return self.table or (self.name or "mapping" if self.statement else "")

    @property
    def marks_of_file(self) -> list[Fill]:
        """The filled columns by which a file's rows can be found again."""
        whole = {fill.from_: fill for fill in self.fill if not fill.pattern}
        if "receipt" in whole:
            return [whole["receipt"]]
        return list(whole.values()) if len(whole) == 2 else []

    @property
    def parts_of_name(self) -> list[Fill]:
        """These count as part of each row, when files are compared."""
        return [fill for fill in self.fill if fill.pattern and fill.from_ == "file-name"]

    def overridden_by(self, other: Rules) -> Rules:
        names = [each.name for each in dataclasses.fields(Rules)]
        said = [{name: getattr(rules, name) for name in names} for rules in (self, other)]
        return Rules(**said[0] | {name: value for name, value in said[1].items() if value not in (None, ())})
