"""Read-only checks for admission. They take no slot, so waiting runs never keep others from their work."""

import asyncio
import functools
from typing import Any
from urllib.parse import urlsplit

from batonflow.actors.executor.executor import Executor
from batonflow.connectors import Connectors
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, Task, TaskFailed
from batonflow.connectors.load import import_off_the_loop
from batonflow.engine.masking import DataMask, Mask
from batonflow.schemas.connections import FILE_SCHEMES, MAIL_SCHEMES, SECRET_FIELDS, WEB_SCHEMES
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.admission import ConditionProbe, ConnectionProbe, LoadProbe, Probe, SqlProbe
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import normalise
from batonflow.services.conditions import KINDS

MOST_AT_ONCE = 64
_LONGEST_ERROR = 1000
_TESTED_BY = {"ftp": FILE_SCHEMES, "mail": MAIL_SCHEMES, "http": WEB_SCHEMES}


def serve_probes(executor: Executor) -> None:
    prober = ProbeAnswers(executor.connectors)
    for kind in (ConnectionProbe, SqlProbe, ConditionProbe, LoadProbe):
        executor.router.serve(kind, prober.answer)


def task_of_query(probe: SqlProbe, settings: ConnectorSettings) -> Task[SqlInputs]:
    inputs = SqlInputs(connection=probe.name, sql=probe.sql, limit=probe.limit)
    if not inputs.safe_to_repeat():
        raise BadInput("it only reads, so it must be a select")
    assignment = TaskAssignment("", 0, 0, "", "", "sql", inputs, "", probe.run | {"tenant": probe.tenant})
    assignment.variables, assignment.secrets = probe.variables, probe.secrets
    assignment.connection = probe.connection
    return Task(assignment, inputs, settings)


class ProbeAnswers:
    def __init__(self, connectors: Connectors) -> None:
        self._connectors = connectors
        self._room = asyncio.Semaphore(MOST_AT_ONCE)

    async def answer(self, probe: Probe) -> Any:
        bound = list(probe.secrets.values()) if isinstance(probe, SqlProbe) else []
        mask = Mask([*bound, *(getattr(probe.connection, field, None) or "" for field in SECRET_FIELDS)], bound)
        try:
            async with asyncio.timeout(probe.wait), self._room:
                settings = self._connectors.settings
                if probe.connection:
                    settings.check_connection(probe.connection, probe.tenant)
                check = functools.partial(settings.check_path, tenant=probe.tenant)
                if isinstance(probe, ConditionProbe):
                    return await KINDS[probe.condition_type].probe(probe.arguments, probe.connection, probe.name, check)
                if isinstance(probe, LoadProbe):
                    preview, trial = (await import_off_the_loop("preview")).preview, probe.trial
                    return await preview(probe.connection, trial.inputs, trial.zone, trial.file, trial.content, check)
                if isinstance(probe, SqlProbe):
                    rows = normalise(await self._connectors["sql"].run(task_of_query(probe, settings)))
                    return DataMask(bound).value(rows) if bound else rows
                return mask.text(await self._connect(probe))
        except TimeoutError:
            cause = say("the check did not finish within {seconds} s", seconds=f"{probe.wait:g}")
        except (TaskFailed, OutcomeLost, BadInput) as error:
            cause = str(error)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        shown = normalise(mask.text(cause)[:_LONGEST_ERROR])
        raise BadInput(cause if shown == cause else shown)  # a wording would keep what was masked or cut

    async def _connect(self, probe: Probe) -> str:
        assert probe.connection
        scheme = urlsplit(probe.connection.url).scheme
        node_type = next((node_type for node_type, schemes in _TESTED_BY.items() if scheme in schemes), "sql")
        for_tenant = {"tenant": probe.tenant} if node_type == "sql" else {}  # only a database's URL names files
        return await self._connectors[node_type].test(probe.connection, **for_tenant)
