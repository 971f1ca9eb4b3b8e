"""A store that is a few dictionaries, and checks the promises at each commit."""

from dataclasses import dataclass, field

from sidings.store.changes import Stored


class BrokenPromise(AssertionError):
    pass


def require(condition, promise):
    if not condition:
        raise BrokenPromise(promise)


@dataclass
class Row:
    id: int
    channel: str
    order_key: str | None
    series: str = ""
    partition: str = ""
    held: bool = False
    blocks: bool = False
    claimant: object = None
    left_its_place: bool = False
    """It was held without blocking, so later ones of its key may pass it."""
    left_its_series: bool = False

    @property
    def body(self):
        return b"x" * (1 + self.id % 5)


@dataclass
class Effect:
    """Stands for a `Change`."""

    done: int | None = None
    hold: tuple[int, bool] | None = None
    sends: list[Row] = field(default_factory=list)
    count: int | None = None


class ModelStore:
    def __init__(self):
        self.rows = {}
        self.members = set()
        self.leases = {}
        self.count = 0
        self.accepted, self.delivered = [], []
        self.last = 0

    def write(self, effect):
        if effect.done:
            require(effect.done in self.rows and not self.rows[effect.done].held, "once")
            self._check_order(effect.done)
            if (row := self.rows.pop(effect.done)).channel == "count":
                self.delivered.append(row.id)
        if effect.hold:
            self._hold(*effect.hold)
        if effect.count is not None:
            require(effect.count == self.count + 1, "state")
            self.count = effect.count
        for row in effect.sends:
            self.last += 1
            row.left_its_series = self._is_blocked(self.last, row)
            self.rows[self.last] = row
            self.accepted += [] if effect.done else [row.id]

    def take(self, read, claimant):
        taken, size = [], 0
        keys_of_others = {row.order_key for row in self.rows.values() if row.claimant not in (None, claimant)}
        for position, row in self.rows.items():
            if len(taken) == read.most or size >= read.size:
                break
            if (
                row.channel not in read.channels
                or row.held
                or position <= read.after
                or row.order_key in read.except_keys
            ):
                continue
            if row.claimant or (row.order_key and row.order_key in keys_of_others) or self._is_blocked(position, row):
                continue
            row.claimant = claimant
            taken.append(Stored(position, row.order_key, 0, 0, 0, None, row.body))
            size += len(taken[-1].body)
        return taken, taken[-1].position if taken else self.last

    def hand_over(self, read, first, claimant):
        """Takes what was written from this position on, and looks no further than the real store does."""
        written = {at: row for at, row in self.rows.items() if at >= first and row.channel == read.handed_over}
        for row in written.values():
            row.claimant = claimant
        if any(row.order_key for row in written.values()) and any(row.blocks for row in self.rows.values()):
            return self.take(read, claimant)
        return [Stored(at, row.order_key, 0, 0, 0, None, row.body) for at, row in written.items()], max(written)

    def release(self, positions, claimant):
        for position in positions:
            if position in self.rows and self.rows[position].claimant == claimant:
                self.rows[position].claimant = None

    def expel(self, member):
        self.members.discard(member)
        self.release(list(self.rows), member)
        self.leases = {name: holder for name, holder in self.leases.items() if holder != member}

    def retry_all(self):
        for row in self.rows.values():
            row.held = row.blocks = False

    def _hold(self, position, blocks):
        require(position in self.rows and not self.rows[position].held, "once")
        row = self.rows[position]
        row.held, row.blocks, row.claimant, row.left_its_series = True, blocks, None, True
        row.left_its_place |= not blocks
        for other_position, other in self.rows.items():
            other.left_its_series |= self._is_blocked(other_position, other)

    def _is_blocked(self, position, row):
        return any(
            other.blocks and other.order_key == row.order_key and at < position for at, other in self.rows.items()
        )

    def _check_order(self, position):
        row = self.rows[position]
        for at, earlier in self.rows.items():
            if at < position:
                require(
                    not row.order_key or earlier.order_key != row.order_key or earlier.left_its_place, "order of a key"
                )
                require(not row.series or earlier.series != row.series or earlier.left_its_series, "order of a series")
