"""Who may decide a step that names its approvers."""

import re
from collections.abc import Collection, Iterable

from batonflow.schemas.errors import BadInput, Forbidden
from batonflow.schemas.runs import Approval, Person, RunSpec
from batonflow.schemas.sentences import say

_SEPARATOR = re.compile("[,;\n\uff0c\uff1b\u3001]")  # not a space, which groups' names have


def parse_approvers(text: str) -> tuple[str, ...]:
    if "${" in text or "#{" in text:
        raise BadInput(say("approvers are written out, since whoever starts a run could choose an expression's value"))
    names = tuple(dict.fromkeys(filter(None, map(str.strip, _SEPARATOR.split(text)))))
    if not names:
        raise BadInput(say("it names no one"))
    return names


def names_one_of(approvers: Iterable[str], user: str | None, groups: Iterable[str]) -> bool:
    """A bare name is a user's or a group's. Directories ignore case in the names of groups."""
    folded = {group.casefold() for group in groups}
    return any(
        name.removeprefix("user:") == user or name.removeprefix("group:").casefold() in folded for name in approvers
    )


def starters_of(spec: RunSpec) -> tuple[str, ...]:
    by = spec.started_by
    return spec.also_started_by if by is None or by in spec.also_started_by else (*spec.also_started_by, by)


def need_approver(person: Person | None, approvals: Iterable[Approval], starters: Collection[str], doing: str) -> None:
    """Refuse anyone but an approver of every one of these steps who did not start the run."""
    for step, approvers in approvals:
        if person is None:
            cause = say("a token that belongs to no one never approves")
        elif not names_one_of(approvers, person.name, person.groups):
            cause = say("you are not one of them")
        elif person.name in starters:
            cause = say("you started the run, or one that led to it")
        else:
            continue
        raise Forbidden(
            say(
                "{doing} needs an approver of {step} ({approvers}), and {cause}",
                doing=doing,
                step=step,
                approvers=", ".join(approvers),
                cause=cause,
            )
        )
