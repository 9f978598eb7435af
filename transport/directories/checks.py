"""Refuses settings with which no one could sign in, or anyone could."""

import re
import ssl

from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings
from batonflow.services.access.group_roles import parse_rule

_LDAP_URL = re.compile(r"ldaps?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?")
_ISSUER = re.compile(r"https://[^\s/?#@]+(/[^\s?#]*)?")
_NEEDS = {
    "ldap_urls": ("ldap_base", "group_roles"),
    "ldap_base": ("ldap_urls",),
    "ldap_bind_dn": ("ldap_bind_password",),  # with none, the login would be anonymous and see no one
    "ldap_bind_password": ("ldap_bind_dn",),
    "oidc_issuer": ("oidc_client_id", "public_url", "secret_key", "group_roles"),
    "oidc_client_id": ("oidc_issuer",),
}


def _flag(field: str) -> str:
    return "--" + field.removesuffix("s").replace("_", "-")


def check_directories(settings: Settings) -> None:
    for field, needs in _NEEDS.items():
        if getattr(settings, field) and (lacking := [_flag(each) for each in needs if not getattr(settings, each)]):
            raise BadInput(f"{_flag(field)} needs {' and '.join(lacking)}")
    for rule in settings.group_roles:
        parse_rule(rule)
    if not all(map(_LDAP_URL.fullmatch, settings.ldap_urls)):
        raise BadInput("--ldap-url must look like ldaps://HOST, or ldap://HOST for StartTLS")
    query = settings.ldap_user_filter
    if not re.fullmatch(r"\(.*\{name\}.*\)", query) or query.count("(") != query.count(")"):
        raise BadInput("--ldap-user-filter must be a filter with {name} in it, such as (uid={name})")
    if settings.oidc_issuer and not _ISSUER.fullmatch(settings.oidc_issuer):
        raise BadInput("--oidc-issuer must look like https://login.example.com/realms/staff")
    for field in ("ldap_ca", "oidc_ca"):
        if file := getattr(settings, field):
            try:
                ssl.create_default_context(cafile=file)
            except OSError as error:
                raise BadInput(f"{_flag(field)}: cannot read a PEM certificate from {file}: {error}") from None
