"""The routes that Attemper's Java SDK calls: signals, logins and delay jobs."""

import contextlib
import secrets
import time

from aiohttp import web

from batonflow.engine.machine.tasks import CALLBACK_TOKEN
from batonflow.schemas import attemper
from batonflow.schemas.errors import BadInput, NotFound, Overloaded, Unauthorized
from batonflow.schemas.nodes.bean import TaskResult
from batonflow.schemas.requests import CallbackRequest
from batonflow.schemas.triggers import SHORTEST_DELAY_MS, Delay
from batonflow.schemas.values import encode_json
from batonflow.services.access import logins, rights
from batonflow.services.access.passwords import encode_password
from batonflow.services.access.principals import by_session, by_token
from batonflow.services.app import App
from batonflow.services.runs import call_back
from batonflow.storage.catalog.kinds import CALENDAR, FLOW, JOB
from batonflow.storage.catalog.schedules import find_calendar
from batonflow.storage.tables import delays
from batonflow.transport.http.auth import identify
from batonflow.transport.http.refused_outcomes import log_refused_callback
from batonflow.transport.http.routing import Call, Principal, route

_TOKEN_SECONDS = 24 * 3600
_DELAYS = "/api/dispatch/delay"


class _Answer:
    """Builds Attemper's envelope, which says how long the request took."""

    def __init__(self, app: App) -> None:
        self._clock, self._began_s = app.clock, time.monotonic()

    def _envelope(self, code: int, message: str, result: dict[str, str] | None = None) -> attemper.Envelope:
        return attemper.Envelope(code, message, self._clock.now(), f"{time.monotonic() - self._began_s:.3f}", result)

    def ok(self, **result: str) -> attemper.Envelope:
        return self._envelope(200, "ok", result or None)

    def refusal(self, code: int, message: str, status: type[web.HTTPException] = web.HTTPOk) -> web.HTTPException:
        """To be raised, so that the audit log does not take it for a change."""
        return status(text=encode_json(self._envelope(code, message)).decode(), content_type="application/json")


def _by_token_header(request: web.Request, app: App) -> Principal:
    token = request.headers.get("token", "").strip()
    if not token and "Authorization" in request.headers:
        return identify(request, app)
    if not token:
        raise _Answer(app).refusal(1002, "the header `token` is missing", web.HTTPUnauthorized)
    if who := by_session(app, token) or by_token(app, token):
        return who
    raise _Answer(app).refusal(1001, "the token is wrong or has expired", web.HTTPUnauthorized)


@route("POST", "/api/signal", None, on_bad_input=log_refused_callback)
async def signal_from_attemper_service(call: Call, body: attemper.ServiceSignal) -> attemper.Envelope:
    """Finish an asynchronous node. Its actInstId is the credential, and an unknown or repeated one changes nothing."""
    answer, result = _Answer(call.app), body.task_result or TaskResult()
    token = body.base_execution_param.act_inst_id or ""
    if CALLBACK_TOKEN.fullmatch(token):
        outcome = CallbackRequest(success=not result.failed, variables=result.param_map, message=result.message)
        with contextlib.suppress(NotFound):
            await call_back(call.app, token, outcome)
    return answer.ok()


@route("POST", "/api/sys/login/encoded", None, audited=True)
async def log_in_service(call: Call, body: attemper.ServiceLogin) -> attemper.Envelope:
    """Get a token for a day with an encoded password. It never answers 401, on which the SDK would ask for ever."""
    answer, name = _Answer(call.app), (body.user_name or "").strip()
    if not name:
        raise answer.refusal(5100, "userName is blank")
    if not body.password:
        raise answer.refusal(5101, "password is blank")
    try:
        _, token = await logins.log_in(call.app, name, body.password, call.request.remote or "", _TOKEN_SECONDS)
    except Unauthorized as error:
        raise answer.refusal(1301, str(error)) from None
    except Overloaded as error:
        raise answer.refusal(1302, str(error)) from None
    return answer.ok(token=token)


@route("POST", "/api/sys/login", None, audited=True)
async def log_in_person(call: Call, body: attemper.ServiceLogin) -> attemper.Envelope:
    """Get the same token with a plain password."""
    encoded = body.password and encode_password((body.user_name or "").strip(), body.password)
    return await log_in_service(call, attemper.ServiceLogin(body.user_name, encoded))


@route("POST", _DELAYS, "operator", authenticate=_by_token_header, headers=("token",))
async def add_delay(call: Call, body: attemper.DelayOrder) -> attemper.Envelope:
    """Start a job later, once or repeatedly, with the variable delayId."""
    app, tenant, answer = call.app, call.who.tenant, _Answer(call.app)
    name, id = (body.job_name or "").strip(), body.id or secrets.token_hex(16)
    if not name:
        raise answer.refusal(6000, "jobName is blank")
    if (job := app.catalog.get(JOB, tenant, name)) is None or not rights.on_job(call, "viewer", name):
        raise answer.refusal(6050, f"there is no job named {name[:100]}")
    rights.need_job(call, "operator", name)
    if app.catalog.get(FLOW, tenant, name) is None:
        raise answer.refusal(6058, f"job {name} is not published")
    if not job.enabled:
        raise answer.refusal(6300, f"job {name} is disabled")
    if not id.isprintable():
        raise answer.refusal(500, "the id holds a control character")
    first_at = max(body.start_time or 0, app.clock.now() + SHORTEST_DELAY_MS)
    every_ms = (body.repeat_interval or 1) * 1000
    last_at = min(body.end_time or attemper.LAST_MOMENT_MS, attemper.LAST_MOMENT_MS)
    if last_at < first_at:
        raise answer.refusal(500, "endTime comes before the first fire, which is at least five seconds away")
    if (repeats := body.repeat_count if body.repeat_interval else 0) not in (None, -1):
        last_at = min(last_at, first_at + (repeats or 0) * every_ms)
    try:
        calendars = [_calendar_name(call, each) for each in dict.fromkeys(body.calendar_names or ())]
    except BadInput as error:
        raise answer.refusal(500, str(error)) from None
    misfire = attemper.MISFIRES.get(body.misfire_instruction, "skip")
    delay = Delay(name, secrets.token_hex(16), {"delayId": id}, call.who.user, last_at, every_ms, misfire, calendars)
    if not await delays.add(app.database, tenant, id, first_at, delay):
        raise answer.refusal(1200, f"the delay id {id} is in use")
    return answer.ok(id=id)


def _calendar_name(call: Call, name: str) -> str:
    if call.app.catalog.get(CALENDAR, call.who.tenant, name) is None:
        name = attemper.BUILT_IN_CALENDARS.get(name, name)
    find_calendar(call.app.catalog, call.who.tenant, name)
    return name


@route("DELETE", _DELAYS, "operator", authenticate=_by_token_header, headers=("token",))
async def delete_delays(call: Call, body: attemper.DelayIds) -> attemper.Envelope:
    """Cancel what these delay jobs have yet to start. An unknown id is no error."""
    answer = _Answer(call.app)
    if not body.ids:
        raise answer.refusal(6300, "ids is empty")
    database, tenant, is_allowed = call.app.database, call.who.tenant, rights.job_filter(call, "operator")
    found = await delays.with_ids(database, tenant, list(filter(str.isprintable, body.ids)))
    await delays.delete(
        database,
        tenant,
        [due.id for due in found if rights.everywhere(call.who, "operator") or is_allowed(due.delay.job)],
    )
    return answer.ok()
