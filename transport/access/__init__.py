"""Who may do what: users, sessions, tokens and tenants."""

from transport.access.setup import on_server_start
from transport.access.tenants import check_pool, check_tenant

__all__ = ["check_pool", "check_tenant", "on_server_start"]
