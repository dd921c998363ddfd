"""Many conversations with one served model at once, each reply kept in a journal.

Only the waiting happens in threads. Conversations run in the caller's, so they can use simulators, which share state.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import starmap
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from ..errors import UserError
from ..progress import log
from ..storage import Json
from .connection import Connection
from .conversation import Conversation, Request
from .endpoint import Endpoint
from .journal import Journal, open_journal
from .responses import Completion, Outage, Unanswered
from .truncation import TruncationDetector

T = TypeVar("T")


class Client:
    def __init__(
        self, endpoint: Endpoint, connection: Connection, threads: ThreadPoolExecutor, journal: Journal | None
    ) -> None:
        self.endpoint = endpoint
        self.connection = connection
        self.sent = self.recalled = 0
        self._threads = threads
        self._journal = journal
        self._detector = TruncationDetector()

    def converse(self, conversations: Iterable[Conversation[T]]) -> Iterator[T]:
        """What each conversation returns, in the order that they end. They are started only as there is room."""
        answered: SimpleQueue[tuple[Conversation[T], Future[Completion]]] = SimpleQueue()
        in_flight: dict[str, Future[Completion]] = {}
        waiting, live = map(self._detector.monitor_conversation, conversations), 0
        while True:
            # Twice as many as the threads, so that none of them idles while this one judges a reply.
            if live < 2 * self.endpoint.concurrency and (conversation := next(waiting, None)):
                live, reply = live + 1, None
            elif live:
                conversation, reply = answered.get()
            else:
                return
            try:
                request = _resume(conversation, reply)
            except StopIteration as end:
                live -= 1
                yield end.value
            else:
                future = self._ask(request, in_flight)
                future.add_done_callback(lambda done, asker=conversation: answered.put((asker, done)))

    def in_order(self, conversations: Iterable[Conversation[T]]) -> Iterator[T]:
        """What each conversation returns, in the order given."""

        def numbered(number: int, conversation: Conversation[T]) -> Conversation[tuple[int, T]]:
            return number, (yield from conversation)

        early: dict[int, T] = {}
        due = 0
        for number, result in self.converse(starmap(numbered, enumerate(conversations))):
            early[number] = result
            while due in early:
                yield early.pop(due)
                due += 1

    def stop_if_down(self, cause: Exception) -> None:
        """For work whose output must not depend on the server's luck."""
        if self.connection.given_up or isinstance(cause, Outage):
            kept = "; the replies so far are kept, and the same command goes on from them" if self._journal else ""
            raise UserError(f"{self.endpoint.base_url} was given up after {self.connection.given_up or cause}{kept}")

    def _ask(self, request: Request, in_flight: dict[str, Future[Completion]]) -> Future[Completion]:
        body = self.endpoint.body(request.fields)
        key = hashlib.sha256(json.dumps([request.about, body]).encode()).hexdigest()[:32]
        if future := in_flight.get(key):
            return future
        if self._journal and (completion := self._journal.get(key)):
            self.recalled += 1
            future = Future()
            future.set_result(completion)
            return future
        self.sent += 1
        future = in_flight[key] = self._threads.submit(self._fetch, key, request.about, body)
        future.add_done_callback(lambda _: in_flight.pop(key))
        return future

    def _fetch(self, key: str, about: Json, body: Json) -> Completion:
        completion = self.connection.complete(body)
        if self._journal:
            self._journal.add(key, about, completion)
        return completion


def _resume(conversation: Conversation[T], reply: Future[Completion] | None) -> Request:
    if reply is None:
        return next(conversation)
    if isinstance(trouble := reply.exception(), Unanswered):
        return conversation.throw(trouble)
    return conversation.send(reply.result())


@contextmanager
def connect(endpoint: Endpoint, journal: str | Path | None = None) -> Iterator[Client]:
    """On leaving, even by Ctrl-C, the requests in flight are waited for and recorded: they are paid for already."""
    with ExitStack() as stack:
        connection = stack.enter_context(closing(Connection(endpoint)))
        opened = stack.enter_context(open_journal(Path(journal))) if journal else None
        client = Client(endpoint, connection, stack.enter_context(ThreadPoolExecutor(endpoint.concurrency)), opened)
        try:
            yield client
        except BaseException as error:
            connection.stop("interrupted")
            if isinstance(error, KeyboardInterrupt):
                log.warning("Waiting for the requests in flight, to keep their replies.")
            raise
        if client.recalled:
            log.info("%d replies were read from %s, and not asked for again.", client.recalled, journal)
