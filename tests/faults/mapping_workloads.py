"""The example `sales`, with its rejected rows sent on to a folder."""

from faults.workloads import Workload
from processes import EXAMPLES

POINTS = {"a statement of a mapping", "the attaching of rejected rows"}
SHARED_POINTS = {"the commit of rows with their receipt", "the rename of a file of rejected rows"}

_OUTPUT = """
        outputs:
          rejects:
            - filetransfer: {folder: "${Outbox}"}
"""


class Sales(Workload):
    """Each day comes in two versions. The second has a row with an unknown SKU."""

    def set_up(self):
        for statement in (EXAMPLES / "sales/tables.sql").read_text().split(";")[:-1]:
            self.database.run(statement)
        flow = (EXAMPLES / "sales/sales.yaml").read_text().replace("${Inbox}", "${Inbox}\n        quiet-time: 10ms")
        flow = flow.replace("${DatabaseUrl}", self.database.url)
        self.node.environment |= {"Inbox": str(self.inbox), "Outbox": str(self.outbox)}
        self.assemblies = [self.folder / "sales.yaml"]
        self.assemblies[0].write_text(flow.replace("{day}.csv", "{day}_{version}.csv") + _OUTPUT)

    def feed(self):
        key = self.new_key()
        with self.ledger.expecting({key: ["new-1", "new-2", "TEAPOT"]}):
            for version, rows in enumerate([["old,KETTLE"], ["new-1,KETTLE", f"{key},TEAPOT", "new-2,TOASTER"]]):
                lines = ["order_no,sku,quantity,price", *(f"{each},1,2.50" for each in rows), f"TRAILER,{len(rows)}"]
                self.drop(f"sales_{key}_2026-12-22_{version}.csv", "\n".join(lines) + "\n")

    def found(self):
        sent = [line.split(",") for file in self.outbox.rglob("[!.]*.csv") for line in file.read_text().splitlines()]
        rejected = [(key, sku) for key, sku, *_ in sent if sku == "TEAPOT"]
        return self.database.run("SELECT shop, order_no FROM order_lines ORDER BY order_no") + rejected
