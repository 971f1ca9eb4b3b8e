"""Petals' operations, whose messages bring their own SQL."""

from datetime import datetime
from functools import partial

import sqlalchemy as sa
from lxml import etree

from sidings.api import Element, Message, Rejected, child_elements, local_name
from sidings_components.sql import procedures, syntax
from sidings_components.sql.dialects import change_once, type_name
from sidings_components.sql.results import NIL, XSI, fetch, reply_to, set_value
from sidings_components.sql.settings import PETALS, SqlSettings
from sidings_components.sql.work import Outcome, Work

_CHANGES = [verb + ending for verb in ("insert", "update", "delete") for ending in ("", "WithResponse")]
OPERATIONS = ("select", *_CHANGES, "storedProcedure", "XMLStoredProcedure")
_ARGUMENT_LIMIT = 1000


def work_for(operation: str, request: Message, settings: SqlSettings) -> Work:
    if operation == "select":
        sql = _sql(request, operation)
        if not syntax.is_query(sql):
            raise Rejected("The operation select takes a query. To change rows, use insert, update or delete.")
        described = settings.metadata or str(request.properties.get("metadata")).lower() == "true"
        return Work(partial(_select, sql, request, described), writes=False)
    if operation in _CHANGES:
        sql = _sql(request, operation)
        if syntax.first_word(sql) not in syntax.CHANGES:
            raise Rejected(f"The operation {operation} takes an INSERT, UPDATE, DELETE, MERGE, REPLACE or CALL.")

        def change(connection: sa.Connection) -> Outcome:
            count = change_once(connection, sql)
            return Outcome(_updated(request, count), count)

        return Work(change, True, partial(_updated, request), sql)
    return _procedure_call(operation, request, settings)


def _root(request: Message, name: str, operation: str) -> Element:
    if local_name(request.xml) != name:
        raise Rejected(f"The operation {operation} takes <{name}>, and this is <{local_name(request.xml)}>.")
    return request.xml


def _sql(request: Message, operation: str) -> str:
    root = _root(request, "sql", operation)
    if child_elements(root):
        raise Rejected("<sql> takes text alone. Wrap a statement that holds XML in <![CDATA[ ]]>.")
    return str(root.xpath("string()")).strip()


def _select(sql: str, request: Message, described: bool, connection: sa.Connection) -> Outcome:
    # On PostgreSQL, the cursor that streams the rows also refuses a second statement.
    options = {"no_parameters": True, "stream_results": True}
    result = connection.exec_driver_sql(sql, execution_options=options)
    if not result.returns_rows:
        raise Rejected("The operation select takes a query that returns its rows.")
    rows, root = fetch(result), _element("result")
    for index, values in enumerate(rows.values, 1):
        row = etree.SubElement(root, f"{{{PETALS}}}row", {"index": str(index)} if described else {})
        for name, code, value in zip(rows.names, rows.type_codes, values, strict=True):
            about = {"name": name, "type": type_name(connection, code, value)} if described else {}
            _set(etree.SubElement(row, f"{{{PETALS}}}column", about), value, name)
    return Outcome(_reply(request, root), len(rows.values))


def _updated(request: Message, count: int) -> Message:
    root = _element("updated")
    root.text = str(count)
    return _reply(request, root)


def _procedure_call(operation: str, request: Message, settings: SqlSettings) -> Work:
    root = _root(request, "storedProcedure", operation)
    name = procedures.NAME.fullmatch(root.get("name") or settings.procedure)
    if name is None:
        raise Rejected(
            'Name the procedure, as in <storedProcedure name="shop.restock">, or in the unit\'s "procedure".'
        )
    given = child_elements(root)
    by_rank = {each.get("rank", "").strip(): each for each in given if not child_elements(each)}
    ranks = [str(rank) for rank in range(1, len(given) + 1)]
    if len(given) > _ARGUMENT_LIMIT or by_rank.keys() != set(ranks):
        raise Rejected(
            f'Each <parameter> must hold text, and have its own "rank", from 1 to at most {_ARGUMENT_LIMIT}.'
        )
    arguments = [None if by_rank[n].get(NIL) in ("true", "1") else str(by_rank[n].xpath("string()")) for n in ranks]

    def run(connection: sa.Connection) -> Outcome:
        values = procedures.call(connection, name, arguments)
        if operation == "XMLStoredProcedure":
            reply = _element("storedProcedure")
            for rank, value in enumerate(values, 1):
                _set(etree.SubElement(reply, f"{{{PETALS}}}parameter", rank=str(rank)), value, name[0])
        elif len(values) > 1:
            raise Rejected(f"{name[0]} gives {len(values)} values. Call it with XMLStoredProcedure.")
        else:
            _set(reply := _element("storedProcedureResult"), values[0] if values else "", name[0])
        return Outcome(_reply(request, reply), 0)

    return Work(run, writes=True, sql=f"CALL {name[0]}")


def _element(name: str) -> Element:
    return etree.Element(f"{{{PETALS}}}{name}", nsmap={"sql": PETALS, "xsi": XSI})


def _set(element: Element, value: object, column: str) -> None:
    # JDBC puts a space between a date and its time.
    set_value(element, str(value) if isinstance(value, datetime) else value, column)


def _reply(request: Message, root: Element) -> Message:
    etree.cleanup_namespaces(root)
    return reply_to(request).with_xml(root)
