"""Who may do what: users, sessions, tokens and tenants."""

from batonflow.services.access.setup import on_server_start
from batonflow.services.access.tenants import check_pool, check_tenant

__all__ = ["check_pool", "check_tenant", "on_server_start"]
