"""Every figure on the page is a constant of the code, or is tried as it stands by another test here."""

import pkgutil

import pytest

from tests.limits.page import FIGURES
from tests.limits.test_fields import FIELDS
from tests.limits.test_parsers import EDGES

CONSTANTS = {
    "Request body": "batonflow.schemas.limits:MAX_REQUEST_BYTES",
    "Body of an `apply`, if it is sent compressed, as the command does": "batonflow.schemas.limits:MAX_BUNDLE_BYTES",
    # tests/faults/test_idle_clients.py has the clients that say too little or too much.
    "Body of a login, or other request with no token": "batonflow.transport.http.bodies:SMALL_BODY_BYTES",
    "Uploads that one tenant sends at once": "batonflow.transport.http.bodies:UPLOAD_BYTES MOST_WAITING_UPLOADS",
    "Silence within a request's body": "batonflow.transport.http.bodies:SILENCE_SECONDS",
    "Silence on a connection": "batonflow.transport.http.connections:FIRST_REQUEST_SECONDS IDLE_SECONDS",
    "Connections to a server": "batonflow.transport.http.connections:MOST_CONNECTIONS",
    "Changes that wait for a second person, in a tenant": "batonflow.schemas.limits:MAX_WAITING_CHANGES",
    "Grants or groups of a user, and jobs or messages of a token": "batonflow.schemas.limits:MAX_GRANTS",
    "Runs in one bulk action": "batonflow.schemas.operations:MAX_RUNS_AT_ONCE",
    "Runs in a backfill or forecast": "batonflow.schemas.firing:MOST_LISTED_RUNS",
    "Jobs and dates in a redo": "batonflow.services.redos.planning:MOST_STEPS",
    # tests/behaviour/test_messages.py passes each of these.
    "Name of a [message](messages.md)": "batonflow.schemas.limits:MAX_MESSAGE_NAME_LENGTH",
    "A message's key or id": "batonflow.schemas.limits:MAX_KEY_LENGTH",
    "A message's variables": "batonflow.schemas.limits:MAX_MESSAGE_BYTES",
    "Time that a message is kept": "batonflow.schemas.limits:MAX_KEEP_DAYS",
    "A tenant's messages that have matched nothing yet": "batonflow.schemas.limits:MAX_KEPT_MESSAGES MAX_KEPT_BYTES",
    "Further ones whose name a condition has": (
        "batonflow.schemas.limits:MORE_KEPT_FOR_CONDITIONS MORE_BYTES_FOR_CONDITIONS"
    ),
    "Body of a [webhook](webhooks.md)'s delivery": "batonflow.schemas.limits:MAX_DELIVERY_BYTES",
    "Fields of a form sent to a webhook": "batonflow.schemas.limits:MAX_FORM_FIELDS",
    "NATS message": "batonflow.transport.nats.streams:INCOMING.max_msg_size",
    "A run's variables": "batonflow.schemas.limits:MAX_VARIABLES_BYTES",
    "Steps in a run": "batonflow.schemas.limits:MAX_VISITS",
    "Large values that a rerun keeps": "batonflow.services.reruns:MOST_KEPT_BYTES",
    "Depth of jobs calling jobs": "batonflow.schemas.limits:MAX_CALL_DEPTH",
    # tests/behaviour/test_admission.py fills a queue.
    "Queued runs of a job": "batonflow.actors.admission.queue:LONGEST_QUEUE",
    "Missed fires caught up": "batonflow.schemas.firing:MOST_CAUGHT_UP",
    "Starts waiting on an engine": "batonflow.actors.runs.starts:MOST_WAITING_STARTS MOST_WAITING_BYTES",
    # tests/faults/test_isolation.py overloads an engine.
    "Runs with open tasks on an engine": "batonflow.actors.runs.starts:MOST_WORKING_RUNS MOST_WORKING_BYTES",
    # tests/connectors/test_http.py and test_sql_exports.py have the large replies and rows.
    "Result: HTTP reply, SQL rows or script output file": "batonflow.schemas.limits:MAX_RESULT_BYTES",
    "A line of a file that is [loaded](nodes/load.md#limits)": "batonflow.schemas.limits:MAX_LINE_LENGTH",
    "An archive that is loaded": "batonflow.schemas.limits:MAX_ARCHIVE_FILES MAX_UNPACKING_RATIO UNPACKED_FREELY_BYTES",
    "A workbook that is loaded": "batonflow.schemas.limits:MAX_WORKBOOK_BYTES MAX_SHEET_CELLS",
    "Log of an attempt": "batonflow.schemas.limits:MAX_LOG_BYTES",
    "Error text of an attempt": "batonflow.actors.executor.work:_LONGEST_ERROR",
    "A script's `stdout` in its result": "batonflow.connectors.script.process:MAX_STDOUT_CHARACTERS",
    "A value in a script's environment": "batonflow.connectors.script.environment:MAX_VALUE_BYTES",
    "Variables in a script's environment": "batonflow.connectors.script.environment:MAX_TOTAL_BYTES",
    "Rows of an xlsx export": "batonflow.connectors.sql.xlsx_file:MAX_ROWS",
    "Cell of an xlsx export": "batonflow.connectors.sql.xlsx_file:MAX_CELL_LENGTH",
    "Files in a folder or selection": "batonflow.connectors.file_patterns:MAX_FILES",
    "Depth of folders": "batonflow.connectors.file_patterns:MAX_FOLDER_DEPTH",
    "Addresses in `to`, `cc` or `bcc`": "batonflow.connectors.mail.addresses:MAX_RECIPIENTS",
    "Mail subject": "batonflow.connectors.mail.message:MAX_SUBJECT_LENGTH",
    "Attachments of a mail": "batonflow.connectors.mail.message:MAX_ATTACHMENT_BYTES",
    "Flows upstream of inclusive joins, summed over the joins": "batonflow.engine.bpmn.paths:MAX_UPSTREAM_FLOWS",
    "Errors listed for a diagram; reading stops there": "batonflow.engine.bpmn.reading:MAX_ERRORS",
    "Text that YAML aliases add to a file": "batonflow.definitions.yaml_tree:MAX_REPEATED_SIZE",
    "Moves of the clock in a [test of a job](testing.md)": "batonflow.testing.playing:MOST_MOMENTS",
    "Fires of one job in a test": "batonflow.testing.expectations:MOST_FIRES",
    "An export from Attemper": "batonflow.attemper.export:MAX_BYTES MAX_FILES",
    "Years of triggers, business dates and calendar files": "batonflow.engine.calendars.spellings:FIRST_YEAR LAST_YEAR",
    "Calendar file": "batonflow.services.calendar_files:MAX_FILE_BYTES MAX_UNPACKED_BYTES",
    "Rows of a calendar file": "batonflow.services.calendar_files:MAX_CALENDAR_DATES",
    "Time between a condition's checks": "batonflow.services.conditions:SHORTEST_EVERY_MS",
    "Steps of a template": "batonflow.engine.templates.rendering:MAX_STEPS",
    "Failed logins": "batonflow.services.access.logins:_MOST_FOR_NAME_AND_ADDRESS _MOST_FOR_NAME _MOST_FOR_ADDRESS"
    " _WINDOW_MINUTES",
    "Sessions of a user": "batonflow.services.access.logins:_MOST_SESSIONS",
    "Tokens of a user": "batonflow.services.access.tokens:_MOST_TOKENS",
}


@pytest.mark.parametrize("what", CONSTANTS)
def test_the_page_gives_the_constant(what):
    module, names = CONSTANTS[what].split(":")
    values = [pkgutil.resolve_name(f"{module}:{name}") for name in names.split()]
    assert FIGURES[what][: len(values)] == values


def test_no_row_goes_unchecked():
    assert FIGURES.keys() == CONSTANTS.keys() | EDGES.keys() | FIELDS.keys()
