"""A call from the consumer's side: it waits, with a deadline, and closes the exchange as its pattern demands."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from sidings.api import Answer, CallFailed, Exchange, Fault, Message, Outage, OutcomeUnknown, Pattern, Rejected
from sidings.bus.waking import wait_for_thread
from sidings.exchange.patterns import Move, allows
from sidings.store.changes import Stored

Result: TypeAlias = Message | Exception | None
_changing = threading.Lock()


def provider_move(pattern: Pattern, result: Result) -> tuple[Move, Result]:
    """The legal move that stands for what a handler did, and what the consumer gets by it."""
    if isinstance(result, Fault):
        return (Move.FAULT, result) if allows(pattern, Move.IN, Move.FAULT) else (Move.ERROR, Rejected(str(result)))
    if isinstance(result, Exception):
        return Move.ERROR, result
    if result is not None and allows(pattern, Move.IN, Move.OUT):
        return Move.OUT, result
    if allows(pattern, Move.IN, Move.DONE):
        return Move.DONE, None
    return Move.ERROR, Rejected(f"The provider gave no reply, which {pattern} needs. Send it one-way instead.")


def as_answer(request: str, tag: Any, result: Result) -> tuple[Answer, Message]:
    """A result in the form in which it is stored, or travels."""
    if not isinstance(result, Exception):
        return Answer(request, tag, is_empty=result is None), result or Message()
    answer = Answer(request, tag, str(result) or "failed", isinstance(result, Fault), isinstance(result, Outage))
    return answer, result.message if isinstance(result, Fault) else Message()


def from_answer(answer: Answer, message: Message) -> Result:
    if answer.is_fault:
        return Fault(message, answer.failure)
    if answer.failure:
        return (Outage if answer.is_outage else Rejected)(answer.failure)
    return None if answer.is_empty else message


class PendingCall:
    def __init__(
        self,
        exchange: Exchange,
        timeout: float,
        chain: tuple[str, ...] = (),
        review: Callable[[Message], None] | None = None,
    ) -> None:
        self.id = exchange.id
        self.exchange = exchange
        self.timeout = timeout
        self.chain = chain
        """The lanes whose steps are waiting for this call."""
        self.partition = ""
        self.root: Stored | None = None
        """The stored exchange whose step began the chain."""
        self.moves = [Move.IN]
        self.on_consumer_fault: Callable[[Exchange, Message], None] | None = None
        self._review = review
        self._deadline = time.monotonic() + timeout
        self._begun = False
        self._ending: tuple[Move, Result] | None = None
        self._wake: Callable[[], object] | None = None

    @property
    def is_open(self) -> bool:
        return self._ending is None and time.monotonic() < self._deadline

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def begin(self) -> bool:
        """False if the consumer has stopped waiting, in which case the call must not run."""
        with _changing:
            self._begun = self.is_open
            return self._begun

    def finish(self, result: Result) -> None:
        ending = provider_move(self.exchange.pattern, result)
        with _changing:
            self._ending, wake, self._wake = self._ending or ending, self._wake, None
        if wake:
            wake()

    def result(self) -> Message | None:
        woken = threading.Event()
        if self._wake_at_the_end(woken.set):
            woken.wait(self.seconds_left)
        return self._close(*self._end_now())

    def __await__(self) -> Generator[Any, None, Message | None]:
        if wait := wait_for_thread(self._wake_at_the_end, self._deadline):
            yield from wait
        return self._close(*self._end_now())

    def _wake_at_the_end(self, wake: Callable[[], object]) -> bool:
        """False if it has ended already."""
        with _changing:
            self._wake = None if self._ending else wake
            return self._ending is None

    def _end_now(self) -> tuple[Move, Result]:
        with _changing:
            self._ending = self._ending or (Move.ERROR, self._lateness())
            return self._ending

    def _lateness(self) -> Exception:
        target = self.exchange.target
        if self._begun:
            return OutcomeUnknown(f"{target} did not answer within {self.timeout:g} s: outcome unknown.")
        return Outage(f"{target} was too busy to start within {self.timeout:g} s. Nothing was done.")

    def _close(self, move: Move, result: Result) -> Message | None:
        pattern = self.exchange.pattern
        self.moves = [Move.IN, move]
        try:
            if isinstance(result, Exception):
                raise result
            if result is not None and self._review and allows(pattern, move, Move.CONSUMER_FAULT):
                self._let_review(self._review, result)
            return result
        finally:
            if allows(pattern, self.moves[-1], Move.DONE):
                self.moves.append(Move.DONE)

    def _let_review(self, review: Callable[[Message], None], reply: Message) -> None:
        try:
            review(reply)
        except Fault as fault:
            self.moves.append(Move.CONSUMER_FAULT)
            try:
                if self.on_consumer_fault:
                    self.on_consumer_fault(self.exchange, fault.message)
            except Exception as error:
                self.moves.append(Move.ERROR)
                raise CallFailed(f"{self.exchange.target} could not take the fault: {error}") from error
            raise
        except Exception:
            self.moves.append(Move.ERROR)
            raise
