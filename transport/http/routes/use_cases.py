"""Routes served by a service directly. Its annotations give the request and reply, and its docstring the summary."""

from batonflow.schemas.runs import RunView
from batonflow.services import (
    backfills,
    bulk_actions,
    condition_checks,
    days,
    forecast,
    logs,
    messages,
    node_outputs,
    overrides,
    overview,
    previews,
    recorded_tests,
    reruns,
    runs,
    stored_runs,
    triggers,
)
from batonflow.services.access import audit_log, tokens, users
from batonflow.services.redos import use_cases as redos
from batonflow.transport.http.routing import route

route("POST", "/api/v1/jobs/{job}/runs", "operator", RunView)(runs.start_run)
route("GET", "/api/v1/runs", "viewer")(runs.list_runs)
route("GET", "/api/v1/runs/{id}/nodes/{node}/outputs", "viewer", tag="runs")(node_outputs.list_node_outputs)
route("GET", "/api/v1/runs/{id}", "viewer", RunView)(stored_runs.read_run)
route("GET", "/api/v1/runs/{id}/visits", "viewer")(stored_runs.list_visits)
route("GET", "/api/v1/runs/{id}/test", "viewer", tag="runs")(recorded_tests.record_test)

route("POST", "/api/v1/jobs/{job}/backfills", "operator")(backfills.start_backfill)
route("GET", "/api/v1/jobs/{job}/backfills", "viewer")(backfills.list_backfills)
route("GET", "/api/v1/jobs/{job}/backfills/{id}", "viewer")(backfills.read_backfill)
route("POST", "/api/v1/jobs/{job}/backfills/{id}/cancel", "operator")(backfills.cancel_backfill)

route("GET", "/api/v1/runs/{id}/conditions", "viewer", tag="conditions")(condition_checks.read_awaited)
route("POST", "/api/v1/runs/{id}/conditions/update", "operator", RunView, commits_audit_entry=True, tag="conditions")(
    condition_checks.update_conditions
)
route("POST", "/api/v1/jobs/{job}/conditions/check", "operator", tag="conditions")(condition_checks.check_conditions)
route("POST", "/api/v1/connections/{name}/test", "operator", tag="conditions")(condition_checks.try_connection)
route("POST", "/api/v1/connections/{name}/try", "author", tag="conditions")(condition_checks.try_unsaved_connection)

route("GET", "/api/v1/days/{business_date}", "viewer")(days.read_day)
route("POST", "/api/v1/days/{business_date}/start", "operator")(days.start_day)
route("POST", "/api/v1/jobs/{job}/mark-done", "operator")(overrides.mark_done)
route("POST", "/api/v1/runs/{id}/conditions/{name}/waive", "operator", RunView, commits_audit_entry=True)(
    overrides.waive_condition
)

route("POST", "/api/v1/jobs/{job}/redo", "operator", tag="redos")(redos.start_redo)
route("GET", "/api/v1/redos", "viewer", tag="redos")(redos.list_redos)
route("GET", "/api/v1/redos/{id}", "viewer", tag="redos")(redos.read_redo)
route("POST", "/api/v1/redos/{id}/resume", "operator", tag="redos")(redos.resume_redo)
route("POST", "/api/v1/redos/{id}/cancel", "operator", tag="redos")(redos.cancel_redo)

route("POST", "/api/v1/messages/{name}", "operator", audited=False)(messages.publish_message)  # it names its sender
route("GET", "/api/v1/messages", "viewer")(messages.list_messages)
route("POST", "/api/v1/messages/{message}/discard", "operator")(messages.discard_message)
route("GET", "/api/v1/subscriptions", "viewer")(messages.list_subscriptions)

route("GET", "/api/v1/forecast/{business_date}", "viewer")(forecast.read_forecast)

route("GET", "/api/v1/jobs/{job}/holds", "viewer", tag="holds")(bulk_actions.list_holds)
route("PUT", "/api/v1/jobs/{job}/holds/{day}/{node}", "operator", tag="holds")(bulk_actions.hold_for_date)
route("DELETE", "/api/v1/jobs/{job}/holds/{day}/{node}", "operator", tag="holds")(bulk_actions.release_for_date)

route("GET", "/api/v1/runs/{id}/logs/tail", "viewer", tag="log_tail")(logs.read_log_tail)

route("POST", "/api/v1/runs/actions", "operator", tag="operations")(bulk_actions.act_on_many)

route("GET", "/api/v1/overview", "viewer")(overview.read_overview)

route("POST", "/api/v1/preview/expression", "viewer")(previews.preview_expression)
route("POST", "/api/v1/preview/template", "viewer")(previews.preview_template)
route("POST", "/api/v1/preview/load", "author")(previews.preview_load)

route("GET", "/api/v1/runs/{id}/rerun", "viewer")(reruns.preview_rerun)
route("POST", "/api/v1/runs/{id}/rerun", "operator", RunView)(reruns.rerun)

route("GET", "/api/v1/statistics", "viewer", tag="statistics")(overview.read_statistics)

route("GET", "/api/v1/triggers", "viewer")(triggers.list_all_triggers)
route("GET", "/api/v1/jobs/{job}/triggers", "viewer")(triggers.list_triggers)
route("GET", "/api/v1/jobs/{job}/triggers/{name}/misses", "viewer")(triggers.list_trigger_misses)
route("POST", "/api/v1/jobs/{job}/triggers/{name}/pause", "operator")(triggers.pause_trigger)
route("POST", "/api/v1/jobs/{job}/triggers/{name}/resume", "operator")(triggers.resume_trigger)
route("POST", "/api/v1/preview/trigger", "viewer")(triggers.preview_trigger)

route("GET", "/api/v1/audit", "auditor", tag="audit")(audit_log.list_audit_entries)

route("GET", "/api/v1/tokens", "viewer")(tokens.list_tokens)
route("POST", "/api/v1/tokens", "viewer")(tokens.create_token)
route("DELETE", "/api/v1/tokens/{id}", "viewer")(tokens.revoke_token)

route("GET", "/api/v1/users", "admin")(users.list_users)
route("PUT", "/api/v1/users/{name}", "admin")(users.put_user)
route("DELETE", "/api/v1/users/{name}", "admin")(users.delete_user)

route("GET", "/api/v1/tenants", "admin", site_wide=True, tag="tenants")(users.list_tenants)
route("PUT", "/api/v1/tenants/{name}", "admin", site_wide=True, tag="tenants")(users.put_tenant)
