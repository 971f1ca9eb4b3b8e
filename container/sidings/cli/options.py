"""Options that several commands share."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from sidings.deployment.refusals import WrongUsage
from sidings.node.value_files import read_value

_NODE_OPTIONS = {
    "home": ("DIR", "The node's folder. [SIDINGS_HOME; default .sidings]"),
    "node": ("NAME", "The node's name. [SIDINGS_NODE]"),
    "store": ("URL", "The store. [SIDINGS_STORE; default SQLite in the home]"),
    "link": ("URL", "The broker between sites. [SIDINGS_LINK]"),
    "admin": ("HOST:PORT", "The admin API and console. [SIDINGS_ADMIN; default 127.0.0.1:7700]"),
    "log": ("text|json", "The form of the log. [SIDINGS_LOG; default text]"),
    "http": ("HOST:PORT", "HTTP and SOAP services. [SIDINGS_HTTP; default 127.0.0.1:8084]"),
}


def node_option(name: str) -> Callable[[Any], Any]:
    """Its value goes to the `Client`, and not to the command's function."""

    def keep(context: click.Context, _: click.Parameter, value: str | None) -> None:
        if value:
            context.meta[name] = value

    metavar, text = _NODE_OPTIONS[name]
    return click.option(f"--{name}", metavar=metavar, help=text, expose_value=False, callback=keep)


def pairs(_: click.Context, parameter: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if any(not each.partition("=")[0] or "=" not in each for each in given):
        raise click.BadParameter(f"write it as {parameter.metavar or 'NAME=VALUE'}.")
    return dict(each.split("=", 1) for each in given)


def set_values(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `values`, from both --set and --set-file."""

    @click.option(
        "--set", "values", multiple=True, metavar="NAME=VALUE", callback=pairs, help="Fill the placeholder ${NAME}."
    )
    @click.option(
        "--set-file",
        "value_files",
        multiple=True,
        metavar="NAME=PATH",
        callback=pairs,
        help="Fill it with what the file holds. Use this for secrets: `ps` shows a --set to every user.",
    )
    @wraps(command)
    def with_values(*, values: dict[str, str], value_files: dict[str, str], **others: Any) -> None:
        for name, path in value_files.items():
            if name in values:
                raise WrongUsage(f"{name} is given by both --set and --set-file. Remove one.")
            try:
                values[name] = read_value(Path(path).expanduser())
            except ValueError as error:
                raise WrongUsage(f"--set-file {name}: {error}") from None
        command(values=values, **others)

    return with_values


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
