"""From a person's groups to a tenant, a role and grants."""

import re
from collections.abc import Iterable
from typing import NamedTuple, cast

from batonflow.schemas.access import Grant, Role, TenantRole
from batonflow.schemas.errors import BadInput
from batonflow.schemas.names import DEFAULT_TENANT

_STRONGEST_FIRST: tuple[Role, ...] = ("admin", "author", "operator", "auditor", "viewer")
_RULE = re.compile(rf"\s*(\S.*?)\s*=\s*({'|'.join(_STRONGEST_FIRST)})(?::([\w-]+))?(?:@([\w-]+))?\s*")


class Rule(NamedTuple):
    group: str
    role: Role
    project: str | None
    tenant: str


class Rights(NamedTuple):
    tenant: str
    role: TenantRole
    grants: tuple[Grant, ...]


def _comparable(group: str) -> str:
    """People write a distinguished name with or without a space after each comma."""
    return re.sub(r"(?<!\\),\s+(?=\w+=)", ",", group).casefold()


def parse_rule(text: str) -> Rule:
    found = _RULE.fullmatch(text)
    if not found:
        roles = ", ".join(_STRONGEST_FIRST)
        raise BadInput(f"--group-role {text!r} is not GROUP=ROLE[:PROJECT][@TENANT]. The roles are {roles}")
    return Rule(_comparable(found[1]), cast(Role, found[2]), found[3], found[4] or DEFAULT_TENANT)


def rights_of(groups: Iterable[str], rules: Iterable[str]) -> Rights | None:
    """A user has one tenant, which is that of the first rule that applies."""
    held = set(map(_comparable, groups))
    applying = [rule for rule in map(parse_rule, rules) if rule.group in held]
    if not applying:
        return None
    applying = [rule for rule in applying if rule.tenant == applying[0].tenant]
    roles = {rule.role for rule in applying if not rule.project}
    grants = tuple(dict.fromkeys(Grant(rule.role, rule.project) for rule in applying if rule.project))
    role: TenantRole = min(roles, key=_STRONGEST_FIRST.index) if roles else "none"
    return Rights(applying[0].tenant, role, grants)
