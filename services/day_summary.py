"""A day in a few lines, for the next shift."""

from collections import Counter
from datetime import date, datetime, timedelta

from batonflow.engine.schedules.business_days import business_date_of
from batonflow.engine.timestamps import DAY_MS, iso, local_minute
from batonflow.schemas.days import DayJob
from batonflow.schemas.sentences import joined, say
from batonflow.services.app import App
from batonflow.services.days import predict_day

_JOBS_NAMED = 15


async def summarise(app: App, tenant: str, zone: str) -> str:
    """Today, and yesterday too if it was still at work in the last 24 hours or is unfinished."""
    now = app.clock.now()
    today = date.fromisoformat(business_date_of(now, zone, None))
    parts = []
    for day in (today - timedelta(days=1), today):
        jobs = list((await predict_day(app, tenant, str(day))).jobs.values())
        recent = (
            job.run and (job.state != "succeeded" or (job.expected_end or "") > iso(now - DAY_MS)) for job in jobs
        )
        if day == today or any(recent):
            parts += _lines(str(day), jobs, zone)
    return joined("\n", parts)


def _lines(day: str, jobs: list[DayJob], zone: str) -> list[str]:
    counts = Counter(job.state for job in jobs)
    states = [say("{count} {state}", count=count, state=say(state)) for state, count in counts.most_common()]
    lines = [joined(": ", [day, joined(", ", states) if jobs else say("no jobs")])]
    if ends := [job.expected_end for job in jobs if job.state != "succeeded" and job.expected_end]:
        lines.append(say("Expected to end at {time}", time=_time(max(ends), zone)))
    noted = sorted((job for job in jobs if _needs_a_look(job) or job.deadline), key=lambda job: not _needs_a_look(job))
    lines += [joined(": ", [job.job, _note(job, zone)]) for job in noted[:_JOBS_NAMED]]
    if len(noted) > _JOBS_NAMED:
        lines.append(say("And {count} more: see `batonflow day {day}`.", count=len(noted) - _JOBS_NAMED, day=day))
    return lines


def _needs_a_look(job: DayJob) -> bool:
    return job.state in ("failed", "terminated", "outdated") or job.late or bool(job.inputs_changed or job.marked_done)


def _note(job: DayJob, zone: str) -> str:
    notes = [say(job.state), job.marked_done, job.inputs_changed and say("its inputs have changed")]
    if job.deadline:
        notes.append(say("due by {time}", time=_time(job.deadline, zone)))
    if job.late:
        notes.append(say("late for its deadline"))
    return joined(", ", filter(None, notes))


def _time(moment: str, zone: str) -> str:
    return local_minute(int(datetime.fromisoformat(moment).timestamp() * 1000), zone)
