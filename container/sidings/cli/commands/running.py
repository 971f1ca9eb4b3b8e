from __future__ import annotations

import gc
import logging
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sidings.api import redact
from sidings.cli.client import Client
from sidings.cli.commands.watching import troubles
from sidings.cli.logs import start_logging
from sidings.cli.options import EXISTING, node_option, set_values
from sidings.cli.output import print_text
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.descriptors.archives import Archive, pack
from sidings.exchange.system import use_one_heap
from sidings.node.home import Home

if TYPE_CHECKING:
    from sidings.admin.operations import Admin

_STORE_RETRY_SECONDS = 2
log = logging.getLogger(__name__)


def _wait_for(stopping: threading.Event) -> None:
    """In short waits, because a signal that reaches another thread does not end a long one."""
    while not stopping.wait(0.5):
        pass


@click.command()
@click.argument("assemblies", nargs=-1, type=EXISTING, metavar="[ASSEMBLY]...")
@click.option("--once", is_flag=True, help="Work through what is there, sum up and exit. Opens no port.")
@set_values
@node_option("node")
@node_option("store")
@node_option("link")
@node_option("admin")
@node_option("http")
@node_option("log")
@click.pass_obj
def run(client: Client, assemblies: tuple[Path, ...], once: bool, values: dict[str, str]) -> None:
    """Run the node, after deploying any assemblies given.

    They stay deployed, so next time `sidings run` is enough. One whose source has not changed since `run` deployed it
    is left as it is. SIGTERM or Ctrl-C ends the node cleanly.

    \b
      sidings run shop central --set DropInDirectory=drop --set DatabaseUrl=sqlite:///shops.db
      sidings run --once        # from cron: exit status 1 if anything is held, down or waiting
    """
    use_one_heap()
    stopping = threading.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: _stop(stopping))

    from sidings.node.node import HomeInUse
    from sidings.store.database import StoreDown

    start_logging(client.configuration.log)
    if not once and any(redact(each) != each for each in sys.argv):
        log.warning("`ps` shows the password in this command to every user. Use --set-file, or sidings.toml")
    archives = [pack(path) for path in assemblies]
    reason = ""
    while not stopping.is_set():
        try:
            return _run_node(client, archives, values, once, stopping)
        except (StoreDown, HomeInUse) as obstacle:
            if once or client.configuration.store.removeprefix("jdbc:").startswith("sqlite"):
                raise
            # Between two tries the home is free, and a `run --once` may have it for a moment.
            if isinstance(obstacle, HomeInUse) and not reason:
                raise
            if str(obstacle) != reason:
                log.warning("%s. The node waits for it", (reason := str(obstacle)).rstrip("."))
            stopping.wait(_STORE_RETRY_SECONDS)
    raise SystemExit(1 if once else 0)


def _run_node(
    client: Client, archives: list[Archive], values: dict[str, str], once: bool, stopping: threading.Event
) -> None:
    from sidings.admin.alerts import start_alerts
    from sidings.admin.operations import Admin
    from sidings.node.node import ONCE, SERVING, Node
    from sidings.node.run_arguments import deploy_changes

    with Node(client.configuration, ONCE if once else SERVING) as node:
        admin = Admin(node)
        start_alerts(admin)
        url = None if once else _open_admin_port(admin)
        if archives:
            for notice in deploy_changes(node, archives, values, Path.cwd()):
                log.info("%s", notice)
        elif values:
            node.kept_values.set_for_node(values)
        if url is None:
            raise SystemExit(_run_once(admin, stopping))
        node.start()
        tune_the_interpreter()
        node.home.lock.leave_note(mode=node.mode.name, url=url)
        log.info("node %s is ready: admin at %s, home in %s", node.name, url, node.home.path)
        _wait_for(stopping)
        log.info("stopping")
        node.home.lock.leave_note(mode=node.mode.name)


def tune_the_interpreter() -> None:
    # What exists at the start lives to the end, and a busy bus makes many objects that need no collecting.
    gc.freeze()
    gc.set_threshold(20_000)
    # After each statement the committer waits this long for busy workers to let it go on.
    sys.setswitchinterval(0.0003)


def _stop(stopping: threading.Event) -> None:
    """A second signal ends the process at once, which is as safe as any crash."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=stopping.set).start()


def _open_admin_port(admin: Admin) -> str:
    from sidings.http.server import CannotListen
    from sidings.web.site import serve_admin

    try:
        return serve_admin(admin)
    except CannotListen as error:
        raise CannotListen(f"{error} Set SIDINGS_ADMIN to another address; port 0 picks a free one.") from None


def _run_once(admin: Admin, stopping: threading.Event) -> int:
    from concurrent.futures import Future

    from sidings.admin.once import work_once

    finished: Future[dict[str, int]] = Future()

    def work() -> None:
        try:
            finished.set_result(work_once(admin.node, stopping))
        except BaseException as error:
            finished.set_exception(error)
        stopping.set()

    threading.Thread(target=work, daemon=True).start()
    _wait_for(stopping)
    if not finished.done():
        print_text("Stopped early. What is unfinished waits for the next run.")
        return 1
    outcomes, status = finished.result(), admin.ask("status")
    print_text(
        f"{outcomes['accepted']:,} taken in, {outcomes['done']:,} done, "
        f"{status['held']:,} held, {status['waiting']:,} waiting."
    )
    for held in admin.ask("failed", limit=10):
        print_text(f"held {held['id']}: {held['reason'].splitlines()[0]}")
    lines = troubles(status)
    for line in lines:
        print_text(line)
    return 1 if lines or status["waiting"] else 0


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@click.pass_obj
def backup(client: Client, folder: Path) -> None:
    """Copy the node, running or not, to a new folder.

    To restore a node on SQLite, stop it and put the folder in the place of its home.

    \b
      sidings backup /backups/sidings-$(date +%F)
    """
    if client.is_remote and not folder.is_absolute():
        raise WrongUsage("The node writes the backup on its own machine. Give the folder's full path there.")
    if not (client.is_remote or Home(client.configuration.home).exists):
        raise WrongUsage(f"There is no node in {client.configuration.home}.")
    done = client.ask("backup", folder=str(folder.absolute()))
    if not (client.is_remote or (folder / "node.json").exists()):
        raise Refused(
            f"The node wrote {folder} where only it can see it, such as a private /tmp. Choose another folder."
        )
    print_text(f"Wrote {done['bytes']:,} bytes to {done['folder']}.")


COMMANDS = [run, backup]
