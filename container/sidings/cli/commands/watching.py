from typing import Any

import click

from sidings.cli.client import Client
from sidings.cli.options import as_json
from sidings.cli.output import age, counted, local_time, print_json, print_table, print_text, say
from sidings.deployment.refusals import Refused


def troubles(status: dict[str, Any]) -> list[str]:
    """A line for each thing that needs an operator."""
    lines = list(status["problems"])
    lines += [f"{each['name']} cannot run: {each['failure']}" for each in status["assemblies"] if each["failure"]]
    for each in status["endpoints"]:
        if down := each["down"]:
            lines.append(f"{each['name']} has been down for {age(down['since'])}: {down['reason']}")
        lines += [f"{each['name']}: {warning}" for warning in each["warnings"]]
    for each in status["unprovided"]:
        lines.append(f"{each['waiting']:,} waiting for {each['target']}, up to {age(each['oldest'])}. {each['reason']}")
    link = status.get("link", {})
    lines += [f"The link is down: {link['down']}"] if link.get("down") else []
    lines += link.get("problems", [])
    lines += [
        f"{each['name']} has been silent for {age(each['heard'])}."
        for each in status.get("sites", ())
        if each["silent"]
    ]
    if status["held"]:
        lines.append(f"{counted(status['held'], 'exchange')} held. See why with: sidings failed")
    return lines


def _state(endpoint: dict[str, Any]) -> str:
    return "Paused" if endpoint["paused"] else "Down" if endpoint["down"] else str(endpoint["state"])


def _endpoint_row(each: dict[str, Any]) -> dict[str, Any]:
    waiting = f"{each['waiting']:,} ({age(each['oldest'])})" if each["waiting"] else "0"
    if each["untaken"]:
        waiting = f"{waiting}, and {each['untaken']:,} not taken in"
    return {
        "endpoint": each["name"],
        "component": each["component"],
        "state": _state(each),
        "waiting": waiting,
        "held": each["held"],
    }


@click.command()
@as_json
@click.pass_obj
def status(client: Client, as_json: bool) -> None:
    """Show what runs, waits, is down or is held.

    The exit status is 1 while something is stuck, or the store cannot be used.
    """
    found = client.ask("status")
    if as_json:
        print_json(found)
    elif client.has_home:
        _print_status(found)
    else:
        print_text(f"There is no node in {client.configuration.home} yet. Start one with: sidings run")
    if found["stuck"] or found["node"]["trouble"]:
        raise SystemExit(1)


def _print_status(found: dict[str, Any]) -> None:
    node = found["node"]
    running = f"has been running for {age(node['since'])}" if node["running"] else "is not running"
    sharing = f", shared by {', '.join(node['members'])}" if node["members"] else ""
    print_text(f"Node {node['name']} {running}. Sidings {node['version']} on {node['store']}{sharing}.")
    assemblies = [
        {
            "assembly": each["name"],
            "state": "Failed" if each["failure"] else each["state"],
            "units": [
                unit["name"] + (f" ({unit['state']})" if unit["state"] != each["state"] else "")
                for unit in each["units"]
            ],
        }
        for each in found["assemblies"]
    ]
    queues = [
        {"queue": each["name"], "waiting": each["waiting"], "oldest": age(each["oldest"])} for each in found["queues"]
    ]
    sites = [
        {"site": each["name"], "version": each["version"], "heard": f"{age(each['heard'])} ago"}
        | {name: each[name] for name in ("waiting", "held", "down")}
        for each in found.get("sites", ())
    ]
    for rows in filter(None, (assemblies, [_endpoint_row(each) for each in found["endpoints"]], queues, sites)):
        print_text()
        print_table(rows)
    print_text()
    if found["unheard"]:
        print_text(f"Expected, and never heard from: {', '.join(found['unheard'])}.")
    print_text("\n".join(troubles(found)) or ("Nothing is down or held." if assemblies else "Nothing is deployed."))


@click.command()
@as_json
@click.pass_obj
def endpoints(client: Client, as_json: bool) -> None:
    """List the providers and sources, and where each one sends."""
    found = client.ask("endpoints")
    rows = [
        _endpoint_row(each)
        | {"assembly": each["assembly"], "sends to": [f"{to['name']}: {to['to']}" for to in each["outputs"]]}
        | {"served at": each["urls"]}
        for each in found
    ]
    client.show(found if as_json else rows, as_json=as_json, empty="There are no endpoints.")


@click.command()
@as_json
@click.pass_obj
def components(client: Client, as_json: bool) -> None:
    """List the components and shared libraries."""
    found = client.ask("components")
    rows = [{name: each[name] for name in ("name", "state", "aliases", "description")} for each in found]
    client.show(found if as_json else rows, as_json=as_json, empty="No component is installed.")


@click.command()
@click.argument("name", metavar="ID-OR-FILE-NAME")
@click.option("--limit", type=click.IntRange(1, 10_000), default=20, show_default=True, help="Show the latest so many.")
@click.option("--changes", is_flag=True, help="Show the lines that each correction changed.")
@as_json
@click.pass_obj
def trace(client: Client, name: str, limit: int, changes: bool, as_json: bool) -> None:
    """Show what happened to a file or a message, step by step.

    \b
      sidings trace lyon-2026-12-14.csv
      sidings trace 3f9a1c
    """
    found = client.ask("trace", name=name, limit=limit + 1)
    found = found or client.ask("trace", name=name.rpartition("/")[2], limit=limit + 1)
    flows = found[-limit:]
    if as_json:
        print_json(flows)
    if not flows:
        alike = dict.fromkeys(each["subject"] for each in client.ask("trace_page", search=name, limit=5)["rows"])
        hint = f" The latest files like it: {', '.join(filter(None, alike))}." if any(alike) else ""
        raise Refused(f'The journal has nothing on "{name}".{hint}')
    for number, flow in enumerate([] if as_json else flows):
        if number:
            print_text()
        _print_flow(flow, with_changes=changes)
    if len(found) > limit:
        say(f"These are the latest {limit:,}. Raise --limit to see earlier ones.")


def _print_flow(flow: dict[str, Any], *, with_changes: bool) -> None:
    about = f"{flow['subject']} from {flow['origin']}, flow" if flow["subject"] else "Flow"
    print_text(f"{about} {flow['flow']}")
    steps = [
        {"time": local_time(step["time"]), "id": step["id"][:8]}
        | {key: step[key] for key in ("endpoint", "outcome", "summary")}
        | ({"endpoint": f"{step['endpoint']} ({step['user']})"} if step["user"] else {})
        for step in flow["steps"]
    ]
    if steps:
        print_table(steps)
    if flow["has_more_steps"]:
        print_text(f"These are its first {len(steps):,} steps.")
    for step in flow["steps"]:
        if with_changes and step["changes"]:
            print_text(f"Changed at {local_time(step['time'])}: {step['changes']}")
    for each in flow["open"]:
        print_text(f"{each['id']} is {each['state']}{' for ' + each['target'] if each['state'] == 'waiting' else ''}.")


COMMANDS = [status, endpoints, components, trace]
