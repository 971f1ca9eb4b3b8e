"""Gathers the commands, ours and the components', and turns errors into messages and exit statuses."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any

import click

from sidings.api import CallFailed, DescriptorError, Outage, Rejected, redact
from sidings.cli.client import Client
from sidings.cli.options import node_option
from sidings.cli.output import say
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.plugins import KnownComponent, pip_installed

_EPILOG = """\b
A first run:
  sidings new shop shop && sidings new central central && mkdir drop
  sidings run shop central --set DropInDirectory=drop --set DatabaseUrl=sqlite:///shops.db

Exit status: 0 done, 1 some work failed or is unfinished, 2 wrong usage or descriptor.
"""


@cache
def _own_commands() -> dict[str, click.Command]:
    """Each module of `commands` lists its own in `COMMANDS`."""
    found = pkgutil.iter_modules([str(Path(__file__).with_name("commands"))])
    modules = [importlib.import_module(f"sidings.cli.commands.{each.name}") for each in found]
    return {str(command.name): command for module in modules for command in module.COMMANDS}


@cache
def _announced() -> dict[str, KnownComponent]:
    return {name: component for component in reversed(pip_installed()) for name in component.descriptor.commands}


def _with_home(command: click.Command) -> click.Command:
    for each in [command, *(command.commands.values() if isinstance(command, click.Group) else ())]:
        if all(parameter.name != "home" for parameter in each.params):
            node_option("home")(each)
    return command


class _Sidings(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_own_commands(), *_announced()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _own_commands():
            return _with_home(_own_commands()[cmd_name])
        offered = _announced()[cmd_name].call("sidings_commands") if cmd_name in _announced() else ()
        return next((_with_home(each) for each in offered or () if each.name == cmd_name), None)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """A component adds a kind to one of our commands by announcing two words, such as `new flow`."""
        if len(args) > 1 and (both := " ".join(args[:2])) in _announced():
            args = [both, *args[2:]]
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # From the descriptors, so that help imports no component.
        summaries = {name: component.descriptor.commands[name] for name, component in _announced().items()}
        summaries |= {name: command.get_short_help_str(200) for name, command in _own_commands().items()}
        with formatter.section("Commands"):
            formatter.write_dl(sorted(summaries.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (DescriptorError, WrongUsage) as error:
            say(redact(str(error)))
            ctx.exit(2)
        except (Refused, Rejected, Outage, CallFailed) as error:
            say(redact(str(error)))
            ctx.exit(1)
        except BrokenPipeError:
            raise
        except OSError as error:
            say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            ctx.exit(1)


@click.group(
    cls=_Sidings, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="sidings")
@node_option("home")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Sidings moves files and messages between folders, queues, services and databases, and loses none."""
    ctx.obj = ctx.with_resource(Client(ctx.meta))
