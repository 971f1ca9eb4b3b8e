"""Work for the crash points of mail."""

import time

from faults.workloads import Workload, consumes, provides, write_unit
from mail_servers import mail, written

TAKING = {"the rename of a mailed file into the archive", "the removal of mail that was taken"}
SENDING = {"the handing over of a mail"}
POINTS = TAKING | SENDING


class MailToMail(Workload):
    """Each mail brings two files, and each file is mailed on. `after` says what becomes of mail that was taken."""

    def __init__(self, node, chance, database, account, smtp, protocol="imaps", **after):
        self.account, self.smtp = account, smtp
        self._source = account.settings(protocol, sender="*@shops.example", period="50ms", **after)
        super().__init__(node, chance, database)

    def set_up(self):
        self._next_meal = 0
        mailer = {
            "host": "127.0.0.1",
            "port": self.smtp.port,
            "tls": "none",
            "from": "a@hq.example",
            "to": "b@hq.example",
        }
        services = consumes("Mailer", written(self._source)) + provides("Mailer", written(mailer))
        self.assemblies = [write_unit(self.folder / "mail", services)]

    def feed(self):
        """Two files of one name, which must stay in order. It waits for the node to catch up."""
        if time.monotonic() < self._next_meal and len(self.smtp.envelopes) < 2 * len(self.ledger.expected):
            return
        self._next_meal = time.monotonic() + 2
        keys = [self.new_key() for _ in range(2)]
        with self.ledger.expecting({key: ["first", "second"] for key in keys}):
            self.account.deliver(*(mail(files=dict.fromkeys(keys, each)) for each in ("first", "second")))

    def is_taken(self):
        return "move_to" not in self._source or self.account.count() == 0

    def found(self):
        """A server gets a mail at least once, so a repeat with the same id counts as one."""
        by_id = {each["Message-ID"]: next(each.iter_attachments()) for each in self.smtp.mails}
        return [(file.get_filename(), file.get_payload(decode=True).decode()) for file in by_id.values()]

    def archived(self):
        return sorted(file.read_text() for file in (self.node.home / "archive").rglob("k*"))
