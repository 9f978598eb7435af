"""What each route is about, by operation id, and the action that a narrowed token needs for it.

A route that is not listed needs its role for the whole tenant, and refuses every narrowed token.
"""

from typing import Final, Literal

from batonflow.schemas.access import TokenAction

Scope = Literal["tenant", "job", "run", "each", "shared", "caller"]
NAMED: Final = "named"  # the request names it: the path's {action} or else the handler checks it
Needed = TokenAction | Literal["named"] | None  # with None, no token that is narrowed to actions may call it

# The role is needed for the path's {job}.
_JOB: dict[str, Needed] = {
    "list_backfills": "read",
    "list_flow_versions": "read",
    "list_holds": "read",
    "list_nodes": "read",
    "list_trigger_misses": "read",
    "list_triggers": "read",
    "read_backfill": "read",
    "read_draft": "read",
    "read_flow": "read",
    "read_job": "read",
    "cancel_backfill": "backfill",
    "start_backfill": "backfill",
    "disable_job": "disable",
    "pause_trigger": "disable",
    "copy_job": "edit",
    "delete_job": "edit",
    "discard_draft": "edit",
    "publish_draft": "edit",
    "publish_flow": "edit",
    "roll_back": "edit",
    "save_draft": "edit",
    "enable_job": "enable",
    "resume_trigger": "enable",
    "hold_for_date": "hold",
    "mark_done": "mark_done",
    "start_redo": "redo",
    "release_for_date": "release",
    "check_conditions": "start",
    "start_run": "start",
}

# The role is needed for the job of the path's run {id}.
_RUN: dict[str, Needed] = {
    "list_node_outputs": "read",
    "list_visits": "read",
    "preview_rerun": "read",
    "read_awaited": "read",
    "read_log_tail": "read",
    "read_logs": "read",
    "read_run": "read",
    "record_test": "read",
    "watch_log": "read",
    "watch_run": "read",
    "act_on_node": NAMED,
    "act_on_run": NAMED,
    "rerun": "rerun",
    "correct_variables": "set_variables",
    "signal_node": "signal",
    "update_conditions": "waive",
    "waive_condition": "waive",
}

# The role is needed somewhere, and the handler asks services/access/rights.py about all that it shows or changes.
_EACH: dict[str, Needed] = {
    "check_flow": "read",
    "compare_flow": "read",
    "export_bundle": "read",
    "list_alerts": "read",
    "list_all_triggers": "read",
    "list_audit_entries": "read",
    "list_jobs": "read",
    "list_messages": "read",
    "list_redos": "read",
    "list_runs": "read",
    "list_subscriptions": "read",
    "preview_condition": "read",
    "preview_expression": "read",
    "preview_month": "read",
    "preview_template": "read",
    "preview_trigger": "read",
    "read_day": "read",
    "read_forecast": "read",
    "read_my_rights": "read",
    "read_overview": "read",
    "read_redo": "read",
    "read_statistics": "read",
    "act_on_many": NAMED,
    "apply_bundle": "edit",
    "preview_load": "edit",
    "save_job": "edit",
    "cancel_redo": "redo",
    "resume_redo": "redo",
    "publish_message": "message",
    "start_day": "start",
    "add_delay": "start",
    "delete_delays": "terminate",
}

# The same, for what is no job's. A token that is narrowed to jobs is refused.
_SHARED: dict[str, Needed] = {
    "list_calendars": "read",
    "list_changes": "read",
    "read_change": "read",
    "read_change_flow": "read",
    "approve_change": None,
    "explain_change": "edit",
    "reject_change": "edit",
    "list_channels": "read",
    "list_connections": "read",
    "list_parameters": "read",
    "list_projects": "read",
    "list_resource_claims": "read",
    "list_resources": "read",
    "list_snippets": "read",
    "read_calendar": "read",
    "read_calendar_year": "read",
    "read_channel": "read",
    "read_connection": "read",
    "read_parameter": "read",
    "read_project": "read",
    "read_resource": "read",
    "read_snippet": "read",
    "discard_message": None,
    "create_token": None,
    "list_tokens": None,
    "revoke_token": None,
    "delete_connection": "edit",
    "delete_parameter": "edit",
    "delete_project": "edit",
    "save_connection": "edit",
    "save_parameter": "edit",
    "save_project": "edit",
    "try_connection": "edit",
    "try_unsaved_connection": "edit",
}

# These hold nothing but the caller's own affairs, so anyone who is known may call them.
_CALLER: dict[str, Needed] = dict.fromkeys(["list_node_types", "log_out", "read_me", "change_password", "describe_api"])

_BY_SCOPE: dict[Scope, dict[str, Needed]] = {
    "job": _JOB,
    "run": _RUN,
    "each": _EACH,
    "shared": _SHARED,
    "caller": _CALLER,
}
SCOPES = {name: (scope, needed) for scope, routes in _BY_SCOPE.items() for name, needed in routes.items()}
