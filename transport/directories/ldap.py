"""An LDAP directory, such as Active Directory or OpenLDAP, always over verified TLS."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import ldap
from ldap.filter import escape_filter_chars

from batonflow.schemas.errors import Unavailable
from batonflow.schemas.sentences import say
from batonflow.schemas.settings import Settings
from batonflow.services.clock import Clock
from batonflow.services.directory import Person, Removed

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Connection = Any  # python-ldap has no types

TIMEOUT_SECONDS = 5  # for each step with one server
_PATIENCE_SECONDS = 25  # for everything, with the wait for a thread
_TLS_1_2 = 0x303
_NAMES = ("sAMAccountName", "uid")
_GROUP_NAMES = ("sAMAccountName", "cn")  # the first is unique in a Windows domain, as cn is not
_IDS = ("objectGUID", "entryUUID", "nsUniqueId")
_DISABLED = 0x2  # in userAccountControl
_MS_FROM_1601_TO_1970 = 11_644_473_600_000  # accountExpires counts tenths of a microsecond from 1601


class _Entry(NamedTuple):
    dn: str
    attributes: dict[str, list[bytes]]  # by lower-case name

    def first(self, *names: str) -> tuple[str, bytes]:
        """The first of these attributes that it has, and its value."""
        return next(((name, min(values)) for name in names if (values := self.attributes.get(name.lower()))), ("", b""))

    def text(self, *names: str) -> str:
        return self.first(*names)[1].decode(errors="replace")


def _search(connection: Connection, base: str, query: str, attributes: tuple[str, ...]) -> list[_Entry]:
    found = connection.search_st(base, ldap.SCOPE_SUBTREE, query, list(attributes), timeout=TIMEOUT_SECONDS)
    # Active Directory adds referrals, which have no name.
    return [_Entry(dn, {name.lower(): values for name, values in held.items()}) for dn, held in found if dn]


def _cause(error: Exception) -> str:
    details = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
    said = ", ".join(str(details[key]) for key in ("desc", "info") if details.get(key)) or type(error).__name__
    if isinstance(error, ldap.SERVER_DOWN | ldap.CONNECT_ERROR):  # the library reports a bad certificate no better
        return f"{said}. Check that it is up, and that --ldap-ca has signed its certificate for that name"
    if isinstance(error, ldap.INVALID_CREDENTIALS):
        return f"{said}. Check --ldap-bind-dn and its password"
    return f"{said}. Check --ldap-base and --ldap-group-base" if isinstance(error, ldap.NO_SUCH_OBJECT) else said


class Ldap:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._urls = settings.ldap_urls  # the one that last answered comes first
        self._names = (settings.ldap_name_attribute,) if settings.ldap_name_attribute else _NAMES
        self._threads = ThreadPoolExecutor(8, "ldap")

    async def check_password(self, name: str, password: str) -> Person | None:
        # To LDAP, an empty password asks for an anonymous login, which many servers grant under any name.
        if not password or not name.strip() or not name.isprintable():
            return None

        def check(connection: Connection) -> Person | None:
            person, dn = self._find(connection, self._user_filter(escape_filter_chars(name)))
            if person:
                with contextlib.suppress(ldap.INVALID_CREDENTIALS, ldap.INAPPROPRIATE_AUTH):
                    connection.simple_bind_s(dn, password)
                    return person
            return None

        return await self._ask(check)

    async def confirm(self, subject: str, refresh_token: str) -> Person:
        query = f"(&{subject}{self._user_filter('*')})"
        person, _ = await self._ask(lambda connection: self._find(connection, query))
        if person is None:
            raise Removed
        return person

    def _user_filter(self, name: str) -> str:
        return self._settings.ldap_user_filter.replace("{name}", name)

    def _find(self, connection: Connection, query: str) -> tuple[Person | None, str]:
        wanted = (*self._names, *_IDS, "displayName", "cn", "userAccountControl", "accountExpires")
        entries = _search(connection, self._settings.ldap_base or "", query, wanted)
        if len(entries) > 1:
            log.warning("%s and %s answer to one name, so neither can sign in with it", entries[0].dn, entries[1].dn)
        if len(entries) != 1 or self._is_disabled(entries[0]):
            return None, ""
        entry = entries[0]
        attribute, id = entry.first(*_IDS, *self._names)
        escaped = "".join(f"\\{byte:02x}" for byte in id)
        subject = f"({attribute}={escaped})"  # a filter, which finds the entry again
        name, groups = entry.text(*self._names), self._groups_of(connection, entry)
        group_names = tuple(filter(None, (group.text(*_GROUP_NAMES) for group in groups.values())))
        return Person(subject, name, entry.text("displayName", "cn"), group_names, tuple(groups)), entry.dn

    def _is_disabled(self, entry: _Entry) -> bool:
        expiry = int(entry.text("accountExpires") or 0)
        expired = expiry > 0 and expiry // 10_000 - _MS_FROM_1601_TO_1970 <= self._clock.now()
        return expired or bool(int(entry.text("userAccountControl") or 0) & _DISABLED)

    def _groups_of(self, connection: Connection, entry: _Entry) -> dict[str, _Entry]:
        """With the groups that those are in, at any depth."""
        base = self._settings.ldap_group_base or self._settings.ldap_base or ""
        tests = f"(memberUid={escape_filter_chars(uid)})" if (uid := entry.text("uid")) else ""
        groups: dict[str, _Entry] = {}
        members = [entry.dn]
        while members:
            tests += "".join(f"(member={dn})(uniqueMember={dn})" for dn in map(escape_filter_chars, members))
            found = {each.dn: each for each in _search(connection, base, f"(|{tests})", _GROUP_NAMES)}
            members, tests = [dn for dn in found if dn not in groups], ""
            groups |= found
        return groups

    async def _ask(self, question: Callable[[Connection], Result]) -> Result:
        def ask_each_server() -> Result:
            for url in (urls := self._urls):
                try:
                    with self._connected(url) as connection:
                        answer = question(connection)
                except ldap.LDAPError as error:
                    log.warning("the directory at %s cannot be used: %s", url, _cause(error))
                else:
                    self._urls = tuple(dict.fromkeys((url, *urls)))
                    return answer
            raise TimeoutError

        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, ask_each_server)
        except TimeoutError:
            raise Unavailable(say("the directory cannot be reached or used. The server's log has the cause")) from None

    @contextlib.contextmanager
    def _connected(self, url: str) -> Iterator[Connection]:
        settings, connection, system = self._settings, ldap.initialize(url), ssl.get_default_verify_paths()
        options = {
            ldap.OPT_REFERRALS: 0,  # following one would take a password to another server
            ldap.OPT_CONNECT_ASYNC: 1,  # or a TLS handshake with a frozen server would ignore the timeout
            ldap.OPT_NETWORK_TIMEOUT: TIMEOUT_SECONDS,
            ldap.OPT_TIMEOUT: TIMEOUT_SECONDS,
            ldap.OPT_X_TLS_REQUIRE_CERT: ldap.OPT_X_TLS_DEMAND,
            ldap.OPT_X_TLS_PROTOCOL_MIN: _TLS_1_2,
            ldap.OPT_X_TLS_CACERTFILE: str(settings.ldap_ca or system.cafile or system.openssl_cafile),
            ldap.OPT_X_TLS_NEWCTX: 0,  # last, as it applies the others
        }
        try:
            for option, value in options.items():
                connection.set_option(option, value)
            connection.timeout = TIMEOUT_SECONDS
            if url.startswith("ldap:"):
                connection.start_tls_s()
            connection.simple_bind_s(settings.ldap_bind_dn or "", settings.ldap_bind_password or "")
            yield connection
        finally:
            with contextlib.suppress(ldap.LDAPError):
                connection.unbind_s()
