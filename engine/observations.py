"""From what a check saw to whether a condition is met."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from batonflow.engine.durations import parse_duration_ms
from batonflow.schemas.admission import AwaitedState
from batonflow.schemas.conditions import FileCondition
from batonflow.schemas.sentences import joined, say
from batonflow.schemas.values import Variables, encode_json

if TYPE_CHECKING:
    from batonflow.engine.query_shapes import ValueQuery

DEFAULT_STABLE_MS = 60_000
_FALSE_TEXT = re.compile(r"|[-+]?[0.]+(?:e[-+]?\d+)?|f|false|n|no|off|null|nan|00:00:00")
_TRUE_TEXT = re.compile(r"[-+]?[\d.]+(?:e[-+]?\d+)?|t|true|y|yes|on")
_LONGEST_SHOWN = 100


class FilesSeen(msgspec.Struct, frozen=True):
    """What an executor found at a path."""

    count: int
    first: str  # the name of the first
    digest: str  # of every name, size and time
    newest: int | None  # None if the server tells no times
    flagged: bool
    flag_is_older: bool = False  # than one of the files
    flag_is_undated: bool = False  # or one of the files is


class UsedRun(NamedTuple):
    """A success of another job that meets a condition."""

    job: str
    business_date: str
    number: int  # among the job's successes for that date
    run_id: str  # or a mark's id. Empty if the condition was waived
    newest: str  # the job's newest run for that date, whatever became of it
    calls: int  # 1 if called runs count
    last_end: int | None = None  # of the job's successes so far, if a run is missing and may yet succeed


class Observation(NamedTuple):
    """One look. `state` and `seen` say it all, unless there are `files` to judge."""

    state: AwaitedState
    seen: str
    files: FilesSeen | None = None
    unchanged_since: int = 0
    has_changed: bool = False  # since the files were first seen
    used: tuple[UsedRun, ...] = ()
    only_run: str | None = None  # the awaited job has had no other for the date
    is_outdated: bool = False  # a success is there, but does not count
    message: str | None = None  # the id of the one that meets the condition
    rest_ms: int = 0  # it read so many runs that news should wait this long for the next look


class Judgement(NamedTuple):
    """What an observation means for one condition."""

    state: AwaitedState
    seen: str  # no sizes or times, so that it changes only when there is news
    look_at: int | None = None  # when a look could find it met with nothing else changed
    needs_second_look: bool = False  # the files may have been whole all along


def observe_rows(rows: list[Variables], query: "ValueQuery | None") -> Observation:
    """`query` is given for one that always returns a row, which therefore says nothing by being there."""
    if not rows or query is None:
        return Observation("met", say("a row")) if rows else Observation("waiting", say("no row"))
    observations = [_observe_value(list(row.values())[query.column], query.picks) for row in rows]
    deciding = (each for each in observations if (each.state == "met") != query.every_row)
    return next(deciding, observations[0])


def _observe_value(value: Any, is_from_row: bool) -> Observation:
    shown = encode_json(value).decode()[:_LONGEST_SHOWN]
    text = value.strip().lower() if isinstance(value, str) else None
    if not value or (text is not None and _FALSE_TEXT.fullmatch(text)):
        return Observation("waiting", say("the value {shown}", shown=shown))
    if text is None or is_from_row or _TRUE_TEXT.fullmatch(text):
        return Observation("met", say("a true or non-zero value"))
    return Observation(
        "error", say("the value {shown} is neither true, false nor a number. Compare it in the query", shown=shown)
    )


def observe_files(files: FilesSeen, before: Observation | None, ended_ms: int) -> Observation:
    if not (before and before.files and before.files.count):
        return Observation("waiting", "", files, ended_ms)
    if before.files.digest == files.digest:
        return before._replace(files=files)
    return Observation("waiting", "", files, ended_ms, has_changed=True)


def judge_files(condition: FileCondition, observation: Observation, began_ms: int) -> Judgement:
    files = observation.files
    if files is None:
        return Judgement(observation.state, observation.seen)
    if not files.count:
        return Judgement("waiting", say("no file matches"))
    found = joined("", [say("found {first}", first=files.first), say(" and more") if files.count > 1 else ""])
    if condition.flag and not files.flagged:
        return Judgement("waiting", say("{found}, but not the flag", found=found))
    if condition.flag and files.flag_is_older:  # it is left over from an earlier delivery
        return Judgement("waiting", say("{found}, but the flag is older", found=found))
    if condition.min_age and (age_ms := parse_duration_ms(condition.min_age)):
        if files.newest is None:
            return Judgement(
                "error", say("{found}, but the server tells no modification time, which `min_age` needs", found=found)
            )
        if began_ms < files.newest + age_ms:
            return Judgement(
                "waiting",
                say("{found}, not yet {min_age} old", found=found, min_age=condition.min_age),
                files.newest + age_ms,
            )
    # A flag says that the files are whole. But where the server tells no times, it may be an earlier delivery's.
    stable_ms = 0 if condition.flag and not files.flag_is_undated else DEFAULT_STABLE_MS
    if condition.stable_for is not None:
        stable_ms = parse_duration_ms(condition.stable_for)
    if stable_ms and began_ms < (stable_at := observation.unchanged_since + stable_ms):
        if observation.has_changed:
            return Judgement("waiting", say("{found}, still changing", found=found), stable_at)
        return Judgement(
            "waiting", say("{found}, watching it for changes", found=found), stable_at, needs_second_look=True
        )
    return Judgement("met", found)


def judge_together(
    judges: Mapping[str, Callable[[Observation, int], Judgement]], looks: dict[str, tuple[int, dict[str, Observation]]]
) -> tuple[dict[str, Judgement], str]:
    """Judge each look, given as its start and its observations by host, or under "" if the host does not matter.

    A run has one host, so local files count only on the one that is furthest along, which is also returned.
    """
    hosts = sorted({host for _, observations in looks.values() for host in observations if host}) or [""]
    absent = Observation("waiting", say("not yet checked on this host"))

    def on(host: str) -> tuple[dict[str, Judgement], str]:
        return {
            name: judges[name](observations.get(host) or observations.get("") or absent, began_ms)
            for name, (began_ms, observations) in looks.items()
        }, host

    def progress(candidate: tuple[dict[str, Judgement], str]) -> tuple[int, ...]:
        judgements = candidate[0].values()
        return (
            sum(each.state == "met" or each.look_at is not None for each in judgements),
            sum(each.state == "met" for each in judgements),
            sum(each.state == "error" for each in judgements),  # an error must not hide behind another host's "not yet"
        )

    return max(map(on, hosts), key=progress)
