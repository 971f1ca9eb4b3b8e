"""For each example in descriptors/: how to give it work, and where the results are."""

import json
import re
import shutil
import threading
from base64 import b64decode
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from faults.ledger import Ledger
from processes import EXAMPLES
from servers import ROOT
from sidings.api import parse_xml

COMPONENTS = ROOT / "components/sidings_components"


class Workload:
    """`feed` adds a little work, and `found` gives all results so far. Without a broker, queues are embedded."""

    examples = ()
    may_hold = ()
    """The reasons for which it is right to hold something after a crash."""
    needs_node = False
    """Even with a broker, it can be fed only while the node runs."""
    needs_database = False
    """It is fed by way of its database."""

    def __init__(self, node, chance, database, broker=None):
        self.node, self.chance, self.database, self.broker = node, chance, database, broker
        self.folder = node.folder / type(self).__name__
        self.inbox, self.outbox = self.folder / "inbox", self.folder / "outbox"
        self.inbox.mkdir(parents=True)
        self.outbox.mkdir()
        self.ledger = Ledger()
        self._serials = count(1)
        self._queues = defaultdict(lambda: broker.queue())
        self._taken = defaultdict(dict)
        self.assemblies = [self._copy(name) for name in self.examples]
        node.environment |= {"BrokerUrl": broker.url if broker else "", "DatabaseUrl": database.url}
        self.set_up()

    def set_up(self):
        pass

    def feed_without_trace(self):
        """Work that gives the node nothing to keep."""
        self.feed()

    def mend(self):
        """Ends a failure that `set_up` arranged."""

    def is_taken(self):
        """Whether the node has taken all that waited at the source."""
        return not any(self.inbox.iterdir())

    def faults(self):
        return self.ledger.faults(self.found())

    def new_key(self):
        return f"k{next(self._serials)}"

    def queue(self, name):
        return self._queues[name] if self.broker else name

    def put(self, queue, *bodies):
        if self.broker:
            # Without an id, a message that the broker delivers again could not be told from a new one.
            self.broker.put(self.queue(queue), *bodies, message_id=self.new_key(), headers={"sidings-id": "ours"})
        else:
            self.node.ask("queue_put", name=queue, messages=[{"content": each.encode()} for each in bodies])

    def on_queue(self, queue):
        """A broker gets a message at least once, so there a repeat with the same id counts as one."""
        if not self.broker:
            waiting = self.node.ask("queue_get", name=queue, count=10_000, keep=True)
            return [self.xml_of(each) for each in waiting]
        for body, properties in self.broker.take(self.queue(queue)):
            self._taken[queue].setdefault(properties.headers["sidings-id"], parse_xml(body))
        return list(self._taken[queue].values())

    def xml_of(self, described):
        return parse_xml(b64decode(described["content"]))

    def drop(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").rename(self.inbox / name)

    def rows(self, table, query):
        return self.database.run(query) if self.database.count(table) else []

    def _copy(self, example):
        """With queues of its own, and a short quiet time."""
        copy = shutil.copytree(EXAMPLES / example, self.folder / example)
        for file in copy.glob("*/*.xml"):
            text = re.sub(r'(?:(?<=<queue:name>)|(?<=Queue="))[^<"]+', lambda at: self.queue(at[0]), file.read_text())
            text = re.sub(r"<file:quiet-time>.*", "", text)
            file.write_text(text.replace("</file:folder>", "</file:folder><file:quiet-time>10ms</file:quiet-time>"))
        return copy


class Shop(Workload):
    examples = ("shop", "central")

    def set_up(self):
        self.node.environment["DropInDirectory"] = str(self.inbox)

    def feed(self, long_rows=160):
        """The second file is too large to travel inside its message."""
        for rows, note in ((self.chance.randint(1, 20), ""), (long_rows, "n" * 480)):
            key = self.new_key()
            lines = [f"{self.node.folder.name[:16]},{key},2026-12-14,1,Toaster,{n},4.99,{note}\n" for n in range(rows)]
            with self.ledger.expecting({key: list(range(rows))}):
                self.drop(f"{key}.csv", "shop,order_id,sold_on,sku,product,quantity,unit_price,note\n" + "".join(lines))

    def found(self):
        ours = f"shop = '{self.node.folder.name[:16]}'"
        return self.rows("commands", f"SELECT order_id, quantity FROM commands WHERE {ours} ORDER BY quantity")


class LinkedShop(Shop):
    examples = ("shop",)


class Invoices(Workload):
    examples = ("invoices",)

    def set_up(self):
        self.node.environment |= {"OrderDirectory": str(self.inbox), "BatchSeconds": "0.02", "ReleaseSeconds": "0.3"}

    def feed(self):
        keys = [self.new_key(), self.new_key()]
        customers = [f"<CustomerNumber>{key}</CustomerNumber>" for key in keys]
        order = "<Product>Toaster</Product><Quantity>2</Quantity><UnitPrice>4.99</UnitPrice>"
        with self.ledger.expecting({key: ["11.93"] for key in keys}):
            self.put("COLL_IN1", *(f"<Invoice>{each}{order}</Invoice>" for each in customers))
            self.put("COLL_IN3", *(f"<Packaging>{each}<Postage>1.95</Postage></Packaging>" for each in customers))
            for key in keys:
                self.drop(f"{key}.order", "<Order><Delivery>soon</Delivery></Order>")

    def found(self):
        invoices = [each for batch in self.on_queue("COLL_OUT") for each in batch.findall("Invoice")]
        made = [(each.findtext("InvoiceNumber"), each.findtext("TotalCost")) for each in invoices]
        # A doubled part makes no second invoice, but a collection that stays open.
        answers = self.node.ask("administer", operation="groups", arguments={"limit": 10_000})
        still_open = {group["group"] for each in answers for group in each["result"]["groups"]}
        return made + [(key, "opened again") for key, _ in made if f"Customer {key}" in still_open or key in still_open]


class Sequence(Workload):
    examples = ("sequence",)
    source, sink = "SEQ.TASK1.IN1", "SEQ.TASK1.OUT1"

    def feed(self):
        keys, size = [self.new_key(), self.new_key()], self.chance.randint(3, 6)
        documents = [
            f'<doc place="{n}"><grp>{key}</grp><seq>{n}</seq><endFlag>{n == size - 1}</endFlag></doc>'
            for n in range(size)
            for key in keys
        ]
        with self.ledger.expecting({key: [(str(n), str(n)) for n in range(size)] for key in keys}):
            self.put(self.source, *self.as_sent(documents))

    def as_sent(self, documents):
        return [re.sub(r"<seq>\d+", "<seq>", each) for each in documents]

    def found(self):
        return [(each.findtext("grp"), (each.findtext("seq"), each.get("place"))) for each in self.on_queue(self.sink)]


class Resequence(Sequence):
    examples = ("resequence",)
    source, sink = "RESEQ.IN", "RESEQ.OUT"

    def as_sent(self, documents):
        return self.chance.sample(documents, len(documents))


class BulkRequest(Workload):
    """Needs the placeholder BackendUrl, from `echoing`."""

    examples = ("bulk-request",)

    def set_up(self):
        self.node.environment["TimeoutSeconds"] = "86400"

    def feed(self):
        key = self.new_key()
        with self.ledger.expecting({key: ["0", "1", "2"]}):
            self.put("REQUEST.IN", f"<items>{''.join(f'<item key={key!r}>{n}</item>' for n in range(3))}</items>")

    def found(self):
        return [(part.get("key"), part.text) for each in self.on_queue("RESPONSE.OUT") for part in each]


class Records(Workload):
    """Its writes may be repeated, so what counts is that each record ends as its last change left it."""

    examples = ("records", "records-index")
    needs_node = True

    def feed_without_trace(self):
        # The router's blackboard keeps a record until it is deleted.
        self.feed(endings=["DELETE"])

    def feed(self, endings=("ADD", "ADD", "DELETE")):
        key, last = self.new_key(), self.chance.choice(endings)
        with self.ledger.expecting({key: [2] if last == "ADD" else []}):
            for n, operation in enumerate(["ADD", self.chance.choice(["ADD", "DELETE"]), last]):
                record = json.dumps({"_recordid": key, "n": n}).encode()
                message = {"content": record, "media_type": "application/json"}
                self.node.ask("send", service="Router", operation=operation, message=message)

    def found(self):
        rows = self.rows("records", "SELECT id, attributes FROM records")
        return [(key, json.loads(text)["n"]) for key, text in rows if key not in self.ledger.unconfirmed]


class Quote(Workload):
    examples = ("quote",)
    needs_node = True

    def set_up(self):
        self._replies = []

    def feed(self):
        key, quantity = self.new_key(), self.chance.randint(1, 99)
        order = f"<order><quantity>{quantity}</quantity><price>2.00</price></order>"
        with self.ledger.expecting({key: [f"{2 * quantity}.00"]}):
            reply = self.node.post(r"served at (\S+)/quote", "/quote", order, {"Content-Type": "application/xml"})
            self._replies.append((key, parse_xml(reply).findtext("total")))

    def found(self):
        return self._replies


class Component(Workload):
    """Installed from its folder. A unit of the test's writes what it stamps to files."""

    examples = ("component",)
    needs_node = True

    def set_up(self):
        [component] = self.assemblies
        assert self.node.run("install", component) == 0, self.node.log
        writer = provides("Next", f"<file:folder>{self.outbox}</file:folder>")
        self.assemblies = [component / "example", write_unit(self.folder / "next", writer)]

    def feed(self):
        key = self.new_key()
        with self.ledger.expecting({key: [True]}):
            self.node.ask("send", service="MyComponent", message={"content": f'<order key="{key}"/>'.encode()})

    def found(self):
        orders = [parse_xml(file.read_bytes()) for file in self.outbox.glob("*.xml")]
        return [(each.get("key"), bool(each.findtext("stamped-at"))) for each in orders]


def provides(service, settings):
    names = f'interface-name="my:{service}" service-name="my:{service}"'
    return f'<provides {names} endpoint-name="main">{settings}</provides>'


def consumes(service, settings):
    return f'<consumes interface-name="my:{service}" service-name="my:{service}">{settings}</consumes>'


def write_unit(folder, services):
    prefixes = {"file": "filetransfer"} | {file.parent.name: file.parent.name for file in COMPONENTS.rglob("jbi.xml")}
    namespaces = " ".join(f'xmlns:{prefix}="urn:sidings:{name}"' for prefix, name in prefixes.items())
    folder.mkdir()
    (folder / "jbi.xml").write_text(
        '<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings" xmlns:my="urn:example" '
        f'{namespaces}><services binding-component="true">{services}</services></jbi>'
    )
    return folder


@contextmanager
def echoing():
    """The URL of a server that answers each request with its body."""

    class Echo(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/xml")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.handle_error = lambda *_: None  # Its callers die in mid-request.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
