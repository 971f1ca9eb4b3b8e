import pytest

from brokers import Proxy, activemq, private_rabbit, rabbit, rabbit_proxy, unique_name  # noqa: F401
from servers import wait_until

ON_ACTIVEMQ = pytest.param("activemq", marks=pytest.mark.xdist_group("activemq"))


class Wiring:
    """Deploys units that use one queue, and waits for what they do."""

    def __init__(self, node, url, name):
        self.node, self.url, self.new_name, self.name = node, url, name, name()

    def settings(self, common="", **settings):
        settings = {"name": self.name, "broker": self.url} | settings
        written = {name.replace("_", "-"): value for name, value in settings.items()}
        return common + "".join(f"<queue:{name}><![CDATA[{value}]]></queue:{name}>" for name, value in written.items())

    def provides(self, service="Out", common="", **settings):
        names = f'interface-name="my:{service}" service-name="my:{service}" endpoint-name="main"'
        return f"<provides {names}>{self.settings(common, **settings)}</provides>"

    def consumes(self, service="In", common="", **settings):
        names = f'interface-name="my:{service}" service-name="my:{service}"'
        return f"<consumes {names}>{self.settings(common, **settings)}</consumes>"

    def provider(self, service="Out", common="", **settings):
        self.node.deploy_services(self.provides(service, common, **settings), name=service)

    def consumer(self, service="In", common="", reply=None, **settings):
        received = self.node.record(service, reply)
        self.node.deploy_services(self.consumes(service, common, **settings), name=service)
        return received

    def until(self, condition):
        """On the fake clock, each look lets a retry fall due."""
        return wait_until(lambda: self.node.clock.advance(1) or condition(), 30)

    def down(self):
        return [each["down"]["reason"] for each in self.node.ask("status")["endpoints"] if each["down"]]

    @staticmethod
    def contents(exchanges):
        return [each.message.content for each in exchanges]


def _wiring(request, node):
    if request.param == "embedded":
        return Wiring(node, "", unique_name)
    broker = request.getfixturevalue(request.param)
    return Wiring(node, broker.url, broker.name)


@pytest.fixture
def wire():
    return Wiring


@pytest.fixture(params=["embedded", "rabbit", ON_ACTIVEMQ])
def anywhere(request, node):
    return _wiring(request, node)


@pytest.fixture(params=["embedded", "rabbit", ON_ACTIVEMQ])
def live(request, live_node):
    return _wiring(request, live_node)


@pytest.fixture(params=["rabbit", ON_ACTIVEMQ])
def outside(request, node):
    """On a broker, by way of `outside.proxy`, which can fail."""
    wiring = _wiring(request, node)
    wiring.direct_url = wiring.url
    with Proxy(wiring.url) as wiring.proxy:
        wiring.url = wiring.proxy.url
        yield wiring


@pytest.fixture
def amqp(node, rabbit):  # noqa: F811
    return Wiring(node, rabbit.url, rabbit.name)


@pytest.fixture
def jms(node, activemq):  # noqa: F811
    return Wiring(node, activemq.url, activemq.name)
