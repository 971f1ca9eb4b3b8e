from pathlib import Path
from typing import Any

import click

from sidings.cli.client import Client
from sidings.cli.options import EXISTING, as_json, set_values
from sidings.cli.output import counted, print_json, print_text, say
from sidings.deployment.life_cycle import Action
from sidings.descriptors.archives import pack

_ASSEMBLIES = click.argument("assemblies", nargs=-1, required=True, type=EXISTING, metavar="ASSEMBLY...")


def _say_notices(result: dict[str, Any]) -> None:
    for notice in result["notices"]:
        say(notice["text"])


@click.command()
@_ASSEMBLIES
@set_values
@click.option("--strict", is_flag=True, help="Count notices as errors.")
@as_json
@click.pass_obj
def check(client: Client, assemblies: tuple[Path, ...], values: dict[str, str], strict: bool, as_json: bool) -> None:
    """Report every problem that a deployment would find.

    It also gives notice of consumers that nothing provides and of outputs that are not wired.

    \b
      sidings check shop central --set DropInDirectory=drop --set DatabaseUrl=sqlite:///shops.db
    """
    problems = client.ask(
        "check", archives=[pack(path) for path in assemblies], values=values, directory=client.directory
    )
    errors = [each for each in problems if strict or not each["notice"]]
    if as_json:
        print_json(problems)
    else:
        print_text("\n".join([*(each["text"] for each in problems), f"{counted(len(errors), 'problem')} found."]))
    raise SystemExit(2 if errors else 0)


@click.command()
@_ASSEMBLIES
@set_values
@click.pass_obj
def deploy(client: Client, assemblies: tuple[Path, ...], values: dict[str, str]) -> None:
    """Deploy and start an assembly, or replace the one of its name.

    An ASSEMBLY is a JBI archive, its source folder, or one unit's jbi.xml. If the new version cannot run, the old one
    goes on. Values given with --set or --set-file are kept for later deployments.

    \b
      sidings deploy central --set-file DatabaseUrl=database-url.txt
    """
    archives = [pack(path) for path in assemblies]
    result = client.creating().ask("deploy", archives=archives, values=values, directory=client.directory)
    _say_notices(result)
    for name in result["deployed"]:
        print_text(
            f"{name} is deployed" + (" and started." if client.is_running else ". It starts with `sidings run`.")
        )


@click.command()
@click.argument("name")
@click.pass_obj
def rollback(client: Client, name: str) -> None:
    """Bring back an assembly's previous version. The version that it replaces is not kept."""
    client.ask("rollback", name=name)
    print_text(f"{name} is back at its previous version.")


@click.command()
@click.argument("name")
@click.option("--discard", is_flag=True, help="Delete its waiting and held exchanges, and its engines' state.")
@click.pass_obj
def undeploy(client: Client, name: str, discard: bool) -> None:
    """Remove an assembly and its pauses. What waits for it is kept for its return."""
    left = client.ask("undeploy", name=name, discard=discard)
    print_text(f"{name} is undeployed.")
    if left["exchanges"] or left["state"]:
        what = f"{counted(left['exchanges'], 'exchange')} and {counted(left['state'], 'state value')}"
        print_text(f"Discarded {what}." if discard else f"Kept {what} for when its services are provided again.")


def _life_cycle(action: Action, summary: str) -> click.Command:
    @click.command(action.value, help=f"{summary}\n\nNAME is an assembly, ASSEMBLY/UNIT, or a component.")
    @click.argument("name")
    @click.option("--component", is_flag=True, help="NAME is a component, even if an assembly has that name too.")
    @click.pass_obj
    def command(client: Client, name: str, component: bool) -> None:
        result = client.ask("move", name=name, action=action, component=component)
        print_text(f"{result['name']} is {result['state']}.")

    return command


def _pausing(name: str, summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\n`sidings endpoints` lists the names.")
    @click.argument("endpoint")
    @click.pass_obj
    def command(client: Client, endpoint: str) -> None:
        result = client.ask("pause", endpoint=endpoint, paused=name == "pause")
        print_text(f"{result['name']} is {name}d.")

    return command


@click.command()
@click.argument("archive", type=EXISTING)
@click.pass_obj
def install(client: Client, archive: Path) -> None:
    """Install or upgrade a component or a shared library, from its archive or folder."""
    packed = pack(archive)
    result = client.creating().ask("install", archive=packed)
    _say_notices(result)
    print_text(f"The {result['kind']} {result['name']} is installed.")


@click.command()
@click.argument("name")
@click.pass_obj
def uninstall(client: Client, name: str) -> None:
    """Remove a component or a shared library that nothing uses."""
    client.ask("uninstall", name=name)
    print_text(f"{name} is uninstalled.")


COMMANDS = [
    check,
    deploy,
    rollback,
    undeploy,
    install,
    uninstall,
    _life_cycle(Action.START, "Start: sources bring messages in, and providers receive."),
    _life_cycle(Action.STOP, "Stop the sources. Providers go on receiving."),
    _life_cycle(Action.SHUTDOWN, "Stop everything, once running steps have ended. Exchanges wait."),
    _pausing("pause", "Pause one endpoint. Its exchanges wait."),
    _pausing("resume", "Resume a paused endpoint."),
]
