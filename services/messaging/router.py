"""Takes a message to the server that owns its partition. If that is this one, it skips the wire."""

import asyncio
import functools
import itertools
import logging
import random
import struct
from collections import defaultdict
from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from batonflow.schemas.errors import Forbidden, Refusal, Unavailable, refusal_for
from batonflow.schemas.messages import decode_message
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.messaging import logins
from batonflow.services.messaging.bus import Bus
from batonflow.services.messaging.peers import Peers
from batonflow.services.messaging.wire import Assembler, Envelope, Refused, frames, read_stream_frame, stream_frames

log = logging.getLogger(__name__)

ReplyTo = Callable[[Any], None]
"""Called once, with the answer or with a Refusal. Unavailable means that asking again may work."""

Kind = TypeVar("Kind", bound=Message)
PATIENCE_SECONDS = 60
_ANSWER_SECONDS = 3
_LONGEST_ANSWER_SECONDS = 20
_OVERDUE_KEPT = 1000


class Owner(Protocol):
    """What receives the messages for this server's partitions."""

    owned: set[int]

    def receive(self, message: Message, reply: ReplyTo) -> None: ...


class _Asked(NamedTuple):
    message: Message
    reply: ReplyTo
    server: str
    partition: int | None
    due_from_s: float  # when it was sent, plus any time that it asks to wait


@functools.cache
def _reply_decoder(kind: type[Message]) -> Callable[[msgspec.Raw], Any]:
    return msgspec.json.Decoder(kind.reply_type, float_hook=Decimal).decode


def ignore(answer: Any) -> None:
    """The ReplyTo of a message whose answer does not matter."""


def _resolve(future: asyncio.Future[Any], answer: Any) -> None:
    if not future.done():
        future.set_result(answer)


class Router:
    """Sends requests between servers, and matches the answers to them."""

    def __init__(self, bus: Bus, me: Presence) -> None:
        self.bus = bus
        self.me = me
        self.peers = Peers(bus, me)
        self.owner: Owner | None = None
        self._loop = asyncio.get_running_loop()
        self._served: dict[type[Message], Callable[[Any], Awaitable[Any]]] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._numbers = itertools.count(1)
        self._asked: dict[int, _Asked] = {}
        self._overdue: dict[int, float] = {}  # when each request that was given up on was sent
        self._answer_seconds: float = _ANSWER_SECONDS  # longer while answers come late, or none would ever count
        self._unsent: dict[str, Envelope] = {}
        self._assemblers: dict[str, Assembler] = defaultdict(Assembler)  # by the senders' scope
        self.streams: dict[int, list[memoryview]] = {}  # the bytes that have come for each awaited stream

    async def join(self) -> None:
        if not logins.scope_of(self.me.server):
            await self.bus.subscribe(logins.subject_between("", self.me.server), functools.partial(self._heard, ""))
        await self.bus.subscribe_under(logins.inbox(self.me.server), self._heard)
        self.peers.listeners.append(self._give_up_on_stale)
        await self.peers.join()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            self._answer_seconds = max(_ANSWER_SECONDS, self._answer_seconds * 0.98)
            self._give_up_on_stale()

    def serve(self, kind: type[Kind], handle: Callable[[Kind], Awaitable[Any]]) -> None:
        """Answer a kind of message that is addressed to this server."""
        self._served[kind] = handle

    def send(self, message: Message, reply: ReplyTo, server: str | None = None) -> None:
        """Try once, at the partition's owner or at the named server."""
        partition = None
        if server is None and self.me.partition_count:
            partition = message.partition(self.me.partition_count)
            if self.owner and partition in self.owner.owned:
                self.owner.receive(message, reply)
                return
            server = self.peers.owners.get(partition)
        if server is None:
            reply(Unavailable(say("no engine server has taken this run's partition yet")))
        elif server == self.me.server:
            self._dispatch(message, reply)
        else:
            number = next(self._numbers)
            body = msgspec.Raw(encode_json(message))
            due_from_s = self._loop.time() + getattr(message, "wait", 0)
            self._asked[number] = _Asked(message, reply, server, partition, due_from_s)
            self._envelope_to(server).requests.append((number, body))

    async def ask(self, message: Message, patience: float = PATIENCE_SECONDS, server: str | None = None) -> Any:
        """Return the answer or raise the refusal, asking again through takeovers for `patience` seconds."""
        began_s, pause_seconds, wait = self._loop.time(), 0.01, getattr(message, "wait", 0)
        while True:
            future = self._loop.create_future()
            self.send(message, functools.partial(_resolve, future), server)
            answer = await future
            if not isinstance(answer, Refusal):
                return answer
            waited_seconds = self._loop.time() - began_s
            if not isinstance(answer, Unavailable) or waited_seconds >= patience + wait:
                raise answer
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(pause_seconds * 2, 0.25)
            if wait:
                message = msgspec.structs.replace(message, wait=max(0, wait - waited_seconds))

    def send_stream(self, server: str, stream: int, data: bytes) -> None:
        """Plain bytes, which arrive in order and before any later answer, unless they are lost."""
        subject = logins.subject_between(self.me.server, server)
        for frame in stream_frames(stream, data, self.bus.largest_message_bytes):
            self.bus.publish(subject, frame)

    async def ask_everyone(self, message: Message) -> list[str]:
        """Ask each other api and engine server once, and return those that answer."""
        servers = [peer.server for peer in self.peers.others.values() if peer.roles != ["executor"]]
        answers = await asyncio.gather(*(self.ask(message, 0, server) for server in servers), return_exceptions=True)
        return [server for server, answer in zip(servers, answers, strict=True) if not isinstance(answer, Exception)]

    def _give_up_on_stale(self) -> None:
        now_s, owners = self._loop.time(), self.peers.owners
        for number, asked in list(self._asked.items()):
            moved = asked.partition is not None and owners.get(asked.partition) != asked.server
            if (moved or asked.due_from_s + self._answer_seconds < now_s) and number in self._asked:
                del self._asked[number]
                if not moved:
                    self._overdue[number] = asked.due_from_s
                    if len(self._overdue) > _OVERDUE_KEPT:
                        del self._overdue[next(iter(self._overdue))]
                asked.reply(Unavailable(say("the server that has this run did not answer")))

    def _envelope_to(self, server: str) -> Envelope:
        if server not in self._unsent:
            if not self._unsent:
                self._loop.call_soon(self._flush)
            self._unsent[server] = Envelope(self.me.server)
        return self._unsent[server]

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for server, envelope in unsent.items():
            subject = logins.subject_between(self.me.server, server)
            for frame in frames(envelope, random.getrandbits(64), self.bus.largest_message_bytes):
                self.bus.publish(subject, frame)

    def _heard(self, token: str, frame: bytes) -> None:
        scope = logins.scope_in(token)
        try:
            if part := read_stream_frame(frame):
                self.streams.get(part[0], []).append(part[1])
                return
            envelope = self._assemblers[scope].add(frame)
        except (ValueError, KeyError, msgspec.DecodeError, struct.error) as error:
            log.warning("ignoring an unreadable message: %s", error)
            return
        if envelope is None or (scope and not logins.is_server_in(scope, envelope.sender)):
            return
        if scope:
            self._drop_unasked_answers(envelope)
        for number, body in envelope.replies:
            if asked := self._asked.pop(number, None):
                try:
                    answer = _reply_decoder(type(asked.message))(body)
                except msgspec.DecodeError as error:
                    answer = Unavailable(
                        say(
                            "the answer of server {sender} cannot be read: {error}", sender=envelope.sender, error=error
                        )
                    )
                asked.reply(answer)
            elif number in self._overdue:
                took_seconds = self._loop.time() - self._overdue.pop(number)
                self._answer_seconds = min(max(self._answer_seconds, took_seconds * 1.5), _LONGEST_ANSWER_SECONDS)
        for number, refused in envelope.refusals:
            if asked := self._asked.pop(number, None):
                asked.reply(refusal_for(refused.status, refused.message, refused.problems))
        for number, body in envelope.requests:
            reply = functools.partial(self._answer, envelope.sender, number)
            try:
                message = decode_message(body)
                if scope and not logins.may_send(scope, message):
                    reply(Forbidden(f"a login that is confined to {scope} may not send this {type(message).__name__}"))
                else:
                    self._dispatch(message, reply)
            except msgspec.DecodeError as error:
                reply(
                    Unavailable(
                        say("server {server} cannot read the message: {error}", server=self.me.server, error=error)
                    )
                )
            except Exception as error:  # the envelope's other messages are not to blame
                log.exception("cannot handle a message from server %s", envelope.sender)
                reply(
                    Refusal(
                        say(
                            "server {server} cannot handle the message: {error}",
                            server=self.me.server,
                            error=repr(error),
                        )
                    )
                )

    def _drop_unasked_answers(self, envelope: Envelope) -> None:
        answered = [number for number, _ in envelope.replies] + [number for number, _ in envelope.refusals]
        others = {each for each in answered if (asked := self._asked.get(each)) and asked.server != envelope.sender}
        envelope.replies = [each for each in envelope.replies if each[0] not in others]
        envelope.refusals = [each for each in envelope.refusals if each[0] not in others]

    def _dispatch(self, message: Message, reply: ReplyTo) -> None:
        if handle := self._served.get(type(message)):
            self.answer_with(handle, message, reply)
        elif type(message).partition is Message.partition:
            reply(Unavailable(say("server {server} does not have the role for this", server=self.me.server)))
        elif self.owner and message.partition(self.me.partition_count) in self.owner.owned:
            self.owner.receive(message, reply)
        else:
            reply(Unavailable(say("the partition has moved to another server")))

    def answer_with(self, handle: Callable[[Any], Awaitable[Any]], message: Message, reply: ReplyTo) -> None:
        task = self._loop.create_task(self._serve(handle, message, reply))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, handle: Callable[[Any], Awaitable[Any]], message: Message, reply: ReplyTo) -> None:
        try:
            reply(await handle(message))
        except Refusal as refusal:
            reply(refusal)
        except Exception as error:
            log.exception("cannot handle %s", type(message).__name__)
            reply(Unavailable(str(error)))

    def _answer(self, server: str, number: int, answer: Any) -> None:
        envelope = self._envelope_to(server)
        if isinstance(answer, Refusal):
            envelope.refusals.append((number, Refused(answer.status, str(answer), answer.problems)))
        else:
            envelope.replies.append((number, msgspec.Raw(encode_json(answer))))
