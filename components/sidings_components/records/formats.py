"""The formats that come with Sidings. Of two whose signatures match, the first wins."""

from __future__ import annotations

from sidings.api import JSON, XML
from sidings_kit.records.formats import Format

_KIT = "sidings_kit.records"
_WORKBOOKS = f"{_KIT}.workbooks.scanner:WorkbookScanner"

BUNDLED = [
    Format(
        "csv",
        (".csv", ".tsv"),
        "text/csv",
        scanner_class=f"{_KIT}.delimited.scanner:DelimitedScanner",
        writer_class=f"{_KIT}.delimited.writer:CsvWriter",
    ),
    Format("fixed", scanner_class=f"{_KIT}.delimited.fixed:FixedWidthScanner"),
    Format(
        "ods",
        (".ods",),
        "application/vnd.oasis.opendocument.spreadsheet",
        rb"PK\x03\x04.{26}mimetype",
        is_binary=True,
        scanner_class=_WORKBOOKS,
    ),
    Format(
        "xlsx",
        (".xlsx",),
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        rb"PK\x03\x04",
        is_binary=True,
        scanner_class=_WORKBOOKS,
        writer_class=f"{_KIT}.workbooks.writer:XlsxWriter",
    ),
    Format(
        "xls", (".xls",), "application/vnd.ms-excel", rb"\xd0\xcf\x11\xe0", is_binary=True, scanner_class=_WORKBOOKS
    ),
    Format(
        "parquet",
        (".parquet",),
        "application/vnd.apache.parquet",
        rb"PAR1[\x00-\x08\x15]",
        is_binary=True,
        scanner_class=f"{_KIT}.parquet.scanner:ParquetScanner",
        writer_class=f"{_KIT}.parquet.writer:ParquetWriter",
    ),
    Format(
        "jsonl",
        (".jsonl", ".ndjson"),
        "application/x-ndjson",
        rb'\{ *"[^\r\n]*(?:\}\s*[\r\n]|\Z)',
        scanner_class=f"{_KIT}.json.lines:JsonLinesScanner",
        writer_class=f"{_KIT}.json.writer:JsonLinesWriter",
    ),
    Format(
        "json",
        (".json",),
        JSON,
        rb'\[\s*(?:\{|\]\s*\Z)|\{\s*"',
        scanner_class=f"{_KIT}.json.scanner:JsonScanner",
        writer_class=f"{_KIT}.json.writer:JsonWriter",
    ),
    Format(
        "xml",
        (".xml",),
        XML,
        # A header such as <DATE>,<TIME> is not XML.
        rb"<\?xml|<!--|<!DOCTYPE|<[\w:.-]+(?:\s+[\w:.-]+\s*=|\s*/>|> *(?:[\r\n]\s*)?<)",
        scanner_class=f"{_KIT}.xml.scanner:XmlScanner",
        writer_class=f"{_KIT}.xml.writer:XmlWriter",
    ),
]
