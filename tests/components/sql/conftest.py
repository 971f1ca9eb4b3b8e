import pytest

ITEMS = "CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, name VARCHAR(100))"


@pytest.fixture
def deploy(node):
    """Deploys the service Db, which has the table `items` once it has had a message."""

    def deploy(database, settings, more=""):
        return node.deploy_services(
            f"""<provides interface-name="my:Db" service-name="my:Db" endpoint-name="main">
              <sql:url>${{Url}}</sql:url><sql:setup>{ITEMS}</sql:setup>{settings}
            </provides>{more}""",
            Url=getattr(database, "url", database),
        )

    return deploy


@pytest.fixture
def add():
    return """<sql:statement operation="add">
      INSERT INTO items VALUES (:id, :name)
      <sql:parameter name="id" type="integer">/item/id</sql:parameter>
      <sql:parameter name="name" optional="true">/item/name</sql:parameter>
    </sql:statement>"""


@pytest.fixture
def orders():
    """Adds rows to the table `orders`, which it makes if need be."""

    def add(database, ids, changed="2026-01-01 10:00:00"):
        time = "DATETIME" if database.kind == "mariadb" else "TIMESTAMP"
        columns = f"id INTEGER PRIMARY KEY, total DECIMAL(10, 2), sent INTEGER, changed {time}"
        database.run(f"CREATE TABLE IF NOT EXISTS orders ({columns})")
        if ids:
            database.run("INSERT INTO orders VALUES " + ", ".join(f"({id}, 4.99, 0, '{changed}')" for id in ids))

    return add


class Polled:
    """A source that sends to the stand-in Next."""

    def __init__(self, node, database, settings):
        self._node, self._database = node, database
        self.deploy(**settings)
        self.received = node.record("Next")

    def deploy(self, **settings):
        written = "".join(
            f"<sql:{name.replace('_', '-')}>{each}</sql:{name.replace('_', '-')}>"
            for name, value in settings.items()
            for each in (value if isinstance(value, list) else [value])
        )
        self._node.deploy_services(
            f'<consumes interface-name="my:Next" service-name="my:Next">'
            f"<sql:url>${{Url}}</sql:url>{written}</consumes>",
            Url=self._database.url,
        )

    def until_idle(self):
        self._node.drain()

    def ids(self):
        self.until_idle()
        return [each.message.json["id"] for each in self.received]

    def down(self):
        return (self._status()["down"] or {}).get("reason", "")

    def warnings(self):
        return " ".join(self._status()["warnings"])

    def _status(self):
        self.until_idle()
        return next(each for each in self._node.ask("status")["endpoints"] if each["role"] == "consumer")


@pytest.fixture
def polling(node):
    return lambda database, on=node, **settings: Polled(on, database, settings)
