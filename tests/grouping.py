"""Short ways to deploy and question the engines that keep groups."""

import sqlalchemy as sa

from sidings.store import tables


def provides(service, settings):
    names = f'interface-name="my:{service}" service-name="my:{service}" endpoint-name="main"'
    return f"<provides {names}>{settings}</provides>"


def consumes(service, settings=""):
    return f'<consumes interface-name="my:{service}" service-name="my:{service}">{settings}</consumes>'


def output(name, service=None, more=""):
    return consumes(service or name, f"<s:output>{name}</s:output>{more}")


def written(component, **settings):
    elements = {f"{component}:{name.replace('_', '-')}": value for name, value in settings.items()}
    return "".join(f"<{name}>{value}</{name}>" for name, value in elements.items())


def deploy_engine(node, settings, *outputs, **options):
    """Provides `Engine`. Returns, for each output, the list of what leaves by it."""
    node.deploy_services(provides("Engine", settings) + "".join(map(output, outputs)), **options)
    return [node.record(name) for name in outputs]


def administer(node, operation, endpoint="Engine", **arguments):
    node.drain()
    [answer] = node.ask("administer", operation=operation, endpoint=endpoint, arguments=arguments)
    node.drain()
    return answer["result"]


def waiting(node):
    return {each["group"]: each["waits_for"] for each in administer(node, "groups", limit=10_000)["groups"]}


def reasons(node):
    return [each["reason"] for each in node.held()]


def state_rows(node):
    node.drain()
    with node.node.store.database.connect() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.state))
