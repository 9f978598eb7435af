"""The codes with which each node type can fail, so that a misspelt one is noticed before it is needed."""

import re

from batonflow.schemas.files import FILES_LOST

NEVER_CAUGHT = ("bad_output", FILES_LOST)  # the work may be done, so a person decides
OF_ANY_TASK = (
    *("timeout", "bad_input", "unknown_outcome", "task_failed", "not_started", "forbidden_path", "unknown_resource"),
    *NEVER_CAUGHT,
)
_SERVER = ("connection_failed", "bad_connection")
_FILES = ("file_not_found", "bad_path", "transfer_failed")
_WEB = ("unreachable", "reply_too_large", "login_failed", *_SERVER)
_MAIL = ("mail_refused", "recipients_refused", "bad_address", "bad_attachment", "mail_too_large", "template_failed")

ERROR_CODES = {
    "bean": ("bean_failed", "http_500", "callback_failed", *_WEB),
    "chat": ("chat_refused", "template_failed", *_WEB),
    "ftp": (*_FILES, "login_failed", "host_key_rejected", *_SERVER),
    "http": ("http_500", "http_rejected", "callback_failed", "cannot_write", *_WEB, *_FILES),
    "load": ("load_failed", "sql_failed", *_SERVER, *_FILES),
    "mail": (*_MAIL, "login_failed", "tls_required", *_SERVER, *_FILES),
    "script": ("exit_1", "signal_9", "script_not_started", "bad_connection"),
    "sql": ("sql_failed", *_SERVER),
}
"""`http_500`, `exit_1` and `signal_9` stand for any such number. A node type that is not here may have any code."""

_NUMBERED = {"http_500": r"http_[1-9][0-9]{2}", "exit_1": r"exit_[1-9][0-9]*", "signal_9": r"signal_[1-9][0-9]*"}


def can_fail_with(node_type: str, code: str) -> bool:
    return node_type not in ERROR_CODES or any(
        re.fullmatch(_NUMBERED.get(each, each), code) for each in (*ERROR_CODES[node_type], *OF_ANY_TASK)
    )


def usual_codes(node_type: str) -> str:
    return ", ".join((*ERROR_CODES.get(node_type, ())[:4], "timeout"))
