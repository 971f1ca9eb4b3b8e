"""Work for the crash points of remote folders."""

from faults.other_workloads import written
from faults.workloads import Workload, consumes, provides, write_unit

TAKING = {"the removal of a remote file", "the commit of what a source took", "the rename into the archive"}
CLAIMING = {"the rename that claims a remote file"}
UPLOADING = {"the upload of a file"}
RENAMING = {"the rename of an uploaded file"}
POINTS = TAKING | CLAIMING | UPLOADING | RENAMING


class RemoteToRemote(Workload):
    """With markers, from one folder of a server of `file_servers` to another."""

    def __init__(self, node, chance, database, server):
        self.source, self.target = server.place(server, None), server.place(server, None)
        super().__init__(node, chance, database)

    def set_up(self):
        watching = written("file", **self.source.settings, marker=".done", quiet_time="10ms", polling_period=50)
        self.assemblies = [
            write_unit(self.folder / "source", consumes("Copy", watching)),
            write_unit(self.folder / "copy", provides("Copy", written("file", **self.target.settings))),
        ]

    def feed(self):
        # A node that starts slowly would otherwise meet a pile of files.
        if not any(name.endswith(".done") and "/" not in name for name in self.source.names):
            key = self.new_key()
            with self.ledger.expecting({key: [f"{key}.txt"]}):
                self.source.drop(f"{key}.txt", key.encode())
                self.source.drop(f"{key}.txt.done", b"")

    def is_taken(self):
        return not self.source.names

    def found(self):
        return [(content.decode(), name) for name, content in self.target.files.items()]

    def archived(self):
        return {file.read_text() for file in self.node.home.glob("archive/*/*/*.txt")}
