import re
import shutil
import tempfile
from base64 import b64decode
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import sidings
from sidings.api import Address, local_name, suggestion
from sidings.cli.client import Client
from sidings.cli.options import EXISTING, as_json
from sidings.cli.output import print_json, print_text, say
from sidings.deployment.refusals import WrongUsage
from sidings.descriptors import archives, jbi
from sidings.descriptors.flows import is_flows
from sidings.descriptors.placeholders import option_for
from sidings.descriptors.problems import DescriptorError, refuse_errors
from sidings.plugins import Catalog, pip_installed


def _examples() -> Path:
    in_wheel = Path(sidings.__file__).with_name("examples")
    return in_wheel if in_wheel.is_dir() else in_wheel.parents[2] / "descriptors"


def _example_names() -> list[str]:
    return sorted({each.parent.name for name in ("jbi.xml", "*.yaml") for each in _examples().glob(f"*/{name}")})


@click.command()
@click.argument("example", shell_complete=lambda _, __, start: [e for e in _example_names() if e.startswith(start)])
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
def new(example: str, folder: Path) -> None:
    """Copy an example assembly, or the start of a component, to a new folder.

    For a flow that loads files like one of yours, see `sidings new flow --help`.

    \b
      sidings new central my-job
      sidings new component stamp
    """
    if example not in (names := _example_names()):
        raise WrongUsage(f'There is no example "{example}".{suggestion(example, names)} There are: {", ".join(names)}.')
    if folder.exists() and any(folder.iterdir()):
        raise WrongUsage(f"{folder} is not empty. Name a new folder.")
    if example == "component":
        name = _new_component(folder)
        return print_text(
            f"Made the component {name} in {folder}. Next: pytest {folder}, then sidings install {folder}"
        )
    shutil.copytree(_examples() / example, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    files = sorted([*folder.rglob("jbi.xml"), *folder.glob("*.yaml")])
    texts = "".join(file.read_text(encoding="utf-8") for file in files)
    needed = "".join(f" {option_for(name)}" for name in dict.fromkeys(re.findall(r"\$\{([\w.-]+)\}", texts)))
    return print_text(f"Copied {example} to {folder}. Next: sidings run {folder}{needed}")


def _new_component(folder: Path) -> str:
    """Copies the template, with the folder's name in place of its own, and returns that name."""
    words = re.split(r"[-_. ]+", folder.resolve().name.lower().removeprefix("sidings-"))
    name = "-".join(words)
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise WrongUsage(f'"{name}" will not do as a name. Use a to z, digits and hyphens, and begin with a letter.')
    if Catalog(pip_installed()).named(name) or find_spec(f"sidings_{'_'.join(words)}"):
        raise WrongUsage(f'The name "{name}" is taken. Name another folder.')
    spellings = {"my-component": name, "my_component": "_".join(words), "MyComponent": "".join(map(str.title, words))}

    def renamed(text: str) -> str:
        return re.sub("|".join(spellings), lambda found: spellings[found[0]], text)

    template = _examples() / "component"
    for file in template.rglob("*"):
        if file.suffix in (".py", ".xml", ".toml"):
            copy = folder / renamed(file.relative_to(template).as_posix())
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(renamed(file.read_text(encoding="utf-8")), encoding="utf-8")
    return name


def _as_units(client: Client, path: Path) -> archives.Archive:
    """Flows are written out by the node, which also knows the components that came in archives."""
    archive = archives.pack(path)
    if not is_flows(archive.label):
        return archive
    return replace(archive, content=b64decode(client.ask("package", archive=archive)["content"]))


@click.command()
@click.argument("folder", type=EXISTING, metavar="SOURCE")
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The archive to write."
)
@click.pass_obj
def package(client: Client, folder: Path, output: Path) -> None:
    """Build a standard JBI archive from a source folder, or a file of flows.

    \b
      sidings package central -o central.zip
    """
    with tempfile.TemporaryDirectory() as scratch:
        unpacker = archives.Unpacker(Path(scratch))
        tree = unpacker.open(_as_units(client, folder))
        if output.resolve().is_relative_to(folder.resolve()):
            # Or each archive would hold the one before it.
            (tree.root / output.resolve().relative_to(folder.resolve())).unlink(missing_ok=True)
        refuse_errors(tree.descriptor.problems)
        entries = tree.descriptor.units if isinstance(tree.descriptor, jbi.Assembly) else ()
        units = {entry: unpacker.open_unit(tree, entry) for entry in entries}
        refuse_errors(problem for unit in units.values() for problem in unit.descriptor.problems)
        content = archives.standard_archive(tree, units)
    output.write_bytes(content)
    print_text(f"Wrote {output}.")


def _address(address: Address) -> dict[str, str]:
    return {"interface": address.interface, "service": address.service, "endpoint": address.endpoint}


def _describe(descriptor: jbi.Descriptor) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": descriptor.kind, "name": descriptor.name, "description": descriptor.description}
    found |= {"provides": [], "consumes": [], "units": [], "connections": []}
    if isinstance(descriptor, jbi.Services):
        found["provides"] = [_address(port.address) for port in descriptor.provides]
        found["consumes"] = [_address(port.address) for port in descriptor.consumes]
    elif isinstance(descriptor, jbi.Assembly):
        found["units"] = [{"name": u.name, "component": u.component, "artifact": u.artifact} for u in descriptor.units]
        found["connections"] = [
            {"consumer": _address(each.consumer), "provider": _address(each.provider)}
            for each in descriptor.connections
        ]
    elif isinstance(descriptor, jbi.Component):
        found |= {"type": descriptor.type, "class_name": descriptor.class_name, "libraries": descriptor.libraries}
    return found | {"problems": [str(each) for each in descriptor.problems]}


def _inspect_archive(archive: archives.Archive) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        unpacker = archives.Unpacker(Path(scratch))
        tree = unpacker.open(archive)
        found = _describe(tree.descriptor)
        entries = tree.descriptor.units if isinstance(tree.descriptor, jbi.Assembly) else ()
        for entry, unit in zip(entries, found["units"], strict=True):
            try:
                inner = _describe(unpacker.open_unit(tree, entry).descriptor)
            except DescriptorError as error:
                found["problems"].append(str(error))
            else:
                unit |= {"provides": inner["provides"], "consumes": inner["consumes"]}
                found["problems"] += inner["problems"]
        return found


def _shown(address: dict[str, str]) -> str:
    return f"{Address(**address)} (interface {local_name(address['interface']) or 'not named'})"


@click.command()
@click.argument("file", type=EXISTING)
@as_json
@click.pass_obj
def inspect(client: Client, file: Path, as_json: bool) -> None:
    """Show any JBI descriptor or archive, whether or not Sidings can run it."""
    is_lone = file.is_file() and file.suffix.lower() == ".xml"
    found = _describe(archives.read_file(file, str(file))) if is_lone else _inspect_archive(_as_units(client, file))
    if as_json:
        return print_json(found)
    catalog = Catalog(pip_installed())
    print_text(f"{found['kind']} {found['name']}".strip())
    lines = [" ".join(found["description"].split()), *(str(found.get(name, "")) for name in ("type", "class_name"))]
    lines += [f"{role} {_shown(each)}" for role in ("provides", "consumes") for each in found[role]]
    for unit in found["units"]:
        ours = catalog.named(unit["component"])
        lines.append(
            f"unit {unit['name']} for {unit['component']} ({f'runs on {ours.name}' if ours else 'not bundled'})"
        )
        lines += [f"  {role} {_shown(each)}" for role in ("provides", "consumes") for each in unit.get(role, ())]
    lines += [f"connects {Address(**c['consumer'])} to {Address(**c['provider'])}" for c in found["connections"]]
    for line in filter(None, lines):
        print_text(f"  {line}")
    return say("\n".join(found["problems"])) if found["problems"] else None


@click.command()
@click.argument("component")
@click.option("--markdown", is_flag=True, help="Print the reference page instead.")
@click.pass_obj
def schema(client: Client, component: str, markdown: bool) -> None:
    """Print the XSD of a component's settings, for editors.

    COMPONENT may also be `unit`, for the settings that every provides and consumes takes, or `flows`, for the
    JSON Schema of a file of flows.

    \b
      sidings schema job > job.xsd
    """
    from sidings.deployment.reference import references

    # Only a component from an archive needs the node, or its store.
    if make := references().get(component):
        text = make().markdown() if markdown else make().xsd()
    else:
        text = client.ask("schema", component=component, markdown=markdown)["text"]
    click.echo(text, nl=False)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    \b
      eval "$(sidings completion bash)"
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(context.find_root().command, {}, "sidings", "_SIDINGS_COMPLETE").source())


COMMANDS = [new, package, inspect, schema, completion]
