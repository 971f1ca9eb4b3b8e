import click

from sidings.cli.client import Client
from sidings.cli.output import print_text, say
from sidings.deployment.refusals import Refused


@click.command()
@click.pass_obj
def console(client: Client) -> None:
    """Print a link that signs a browser in to the console.

    The link works once, within five minutes, and signs in the user who asked for it. To reach a node on another
    machine that does not serve TLS, forward its admin port:

    \b
      ssh -L 7700:127.0.0.1:7700 central
    """
    issued = client.ask("sign_in_code")
    if not (issued and client.url):
        raise Refused(f"No node is running in {client.configuration.home}. Start one with: sidings run")
    # A node may listen on every address, but a browser needs one.
    url = client.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    print_text(f"{url}/#/sign-in/{issued['code']}")
    say(f"Open this link in a browser. It works once, within {issued['seconds'] // 60} minutes.")


COMMANDS = [console]
