"""Stops a rerun or redo from using an old message while a later one may be its correction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import Conflict
from batonflow.schemas.requests import MessageBrief, MessageChoice
from batonflow.schemas.sentences import joined, say
from batonflow.services.access import rights
from batonflow.services.access.message_rights import MessageRights
from batonflow.services.context import Context
from batonflow.services.superseded import Senders
from batonflow.storage.databases.database import Session
from batonflow.storage.tables.messages import Origin, StoredMessage, causes_in, earlier_runs, origins_in, read_messages
from batonflow.storage.tables.repeated_messages import Received, callers_of, received_by

MOST_CHOICES = 100
_MOST_OF_A_KIND = 10
_MOST_NAMED = 3
_RUNS_AT_A_TIME = 1000


class _Line(NamedTuple):
    address: bytes
    job: str
    business_date: str


async def message_choices(
    ctx: Context, dates: Mapping[str, str], kept: Set[str] = frozenset(), origins: Set[str] | None = None
) -> list[MessageChoice]:
    """`dates` has the business date of each run that is to be repeated.

    A rerun from a node gives the messages that it has `kept`, and the `origins` of the effects that it repeats.
    """
    database, senders = ctx.app.database, Senders(ctx.app)
    dates = await _with_earlier_runs(database, dates)
    ids = list(dates)
    lines: defaultdict[_Line, list[Received]] = defaultdict(list)
    for begin in range(0, len(ids), _RUNS_AT_A_TIME):
        some = await received_by(database, ids[begin : begin + _RUNS_AT_A_TIME])
        await senders.read_sends(it for each in some for it in origins_in(each.origins))
        await senders.read_causes(it for each in some for it in causes_in(each.causes))
        for each in some:
            is_void = each.is_discarded or await senders.is_void(origins_in(each.origins), causes_in(each.causes))
            if not (is_void or each.message in kept):
                lines[_Line(each.address, each.job, dates.get(each.run) or dates[each.root or ""])].append(each)
    received = [each for of_line in lines.values() for each in of_line]
    resent = await _sent_again(database, received, dates.keys() if origins is None else origins)
    choices: list[MessageChoice] = []
    for line, of_line in sorted(lines.items(), key=lambda pair: min(each.message for each in pair[1])):
        old, later = sorted({each.message for each in of_line}), []
        if any(each.has_later for each in of_line):
            later = await senders.missed(*line, old[0], _MOST_OF_A_KIND, dates)
        if later or not resent.isdisjoint(old):
            old = old if later else [id for id in old if id in resent]
            messages = sorted(await read_messages(database, old[-_MOST_OF_A_KIND:]), key=lambda each: each.id)
            choices.append(await _shown(ctx, line.job, messages, later, not resent.isdisjoint(old)))
        if len(choices) == MOST_CHOICES:
            break
    return choices


async def _with_earlier_runs(database: Session, dates: Mapping[str, str]) -> dict[str, str]:
    """A rerun also gets what only an earlier run of its line got as far as receiving."""
    earlier, found = await earlier_runs(database, list(dates)), dict(dates)
    for id, day in dates.items():
        while (id := earlier.get(id, "")) and id not in found:
            found[id] = day
    return found


async def _sent_again(database: Session, received: list[Received], origins: Set[str]) -> set[str]:
    """Those whose sending, or a request that led to it, is repeated too. A later message will come after the choice."""
    sends = {each.message: origins_in(each.origins) for each in received}
    callers = await callers_of(database, list({each.run for chain in sends.values() for each in chain}))

    def names_of(send: Origin) -> Iterator[str]:
        yield f"{send.run}:{send.visit}"
        run: str | None = send.run
        while run:
            yield run
            run = callers.get(run)

    return {id for id, chain in sends.items() if any(name in origins for send in chain for name in names_of(send))}


async def _shown(
    ctx: Context, job: str, old: list[StoredMessage], later: list[StoredMessage], sent_again: bool
) -> MessageChoice:
    may_read = ctx.who.actions is None or "read" in ctx.who.actions
    seen = await MessageRights(ctx, "viewer").shown(ctx.app.database, old + later) if may_read else []
    operator = MessageRights(ctx, "operator")

    def briefs(messages: list[StoredMessage]) -> list[MessageBrief]:
        return [
            MessageBrief(
                *(each.id, each.name, each.key, each.sender, iso(each.received_at)),
                expired=each.expires_at <= ctx.app.clock.now(),
                may_discard=not ctx.who.narrowed and operator.is_theirs(each),
            )
            for each in messages
            if each in seen
        ]

    shown_job = job if rights.on_job(ctx, "viewer", job) else None
    return MessageChoice(shown_job, briefs(old), briefs(later), sent_again, len(seen) < len(old + later))


def refuse_unchosen(choices: list[MessageChoice]) -> None:
    if choices:
        cases = [_describe(each) for each in choices[:_MOST_NAMED]]
        if len(choices) > _MOST_NAMED:
            cases.append(say("the preview lists more"))
        raise Conflict(
            say(
                "choose the messages first: {cases}. To use a later message, discard the old one with `batonflow "
                "messages discard`. To use the old ones, give `--same-messages` (`same_messages` in the API)",
                cases=joined("; ", cases),
            )
        )


def _describe(choice: MessageChoice) -> str:
    old = _named(choice.old)
    if choice.sent_again and not choice.later:
        return say(
            "a node would get {old} again, although the step that sent it or asked for it is repeated too", old=old
        )
    return say(
        "a node would get {old} again, although {later} came later", old=old, later=_named(choice.later, are_new=True)
    )


def _named(messages: list[MessageBrief], *, are_new: bool = False) -> str:
    if not messages:
        return say("a message that you may not see")
    ids = (say("{id} (expired)", id=each.message) if are_new and each.expired else each.message for each in messages)
    first = messages[0]
    return say("message {ids} ({name}, key {key})", ids=joined(", ", ids), name=first.name, key=repr(first.key))
