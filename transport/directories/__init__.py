"""Clients of the directories that people sign in through."""

from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings
from batonflow.services.clock import Clock
from batonflow.services.directory import Directories, PasswordDirectory, Provider
from batonflow.transport.directories.checks import check_directories


def open_directories(settings: Settings, clock: Clock) -> Directories:
    """It connects to neither, so a server starts while they are down."""
    check_directories(settings)
    ldap: PasswordDirectory | None = None
    oidc: Provider | None = None
    if settings.ldap_urls:
        try:
            from batonflow.transport.directories.ldap import Ldap
        except ModuleNotFoundError:
            raise BadInput("--ldap-url needs python-ldap. Install Batonflow with its extra `ldap`") from None
        ldap = Ldap(settings, clock)
    if settings.oidc_issuer:
        from batonflow.transport.directories.oidc import OpenId

        oidc = OpenId(settings, clock)
    return Directories(ldap, oidc)
