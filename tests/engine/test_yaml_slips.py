"""Slips that YAML itself would read as something else, or refuse in words that do not help."""

import pytest

from batonflow.definitions import Bundle, read_folder, write_folder
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job


def read_job(folder, text):
    (folder / "job.yaml").write_text(text, "utf-8")
    return read_folder(folder, {}).jobs["job"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("triggers: {t: {type: cron, expression: '@daily', variables: {amount: 1,000}}}", "holds a comma"),
        ("triggers: {t: {type: cron, expression: 0 9 * * 1,5}}", "holds a comma"),
        ("{description: Pays fees, once }", "holds a comma"),
        ("conditions: {c: {type: local_file, path: /in/${day}.ok}}", "or ${...}"),
        (r'parameters: {p: {type: string, value: "C:\temp\new"}}', "single quotes"),
        (r'description: "D:\data"', "single quotes"),
        ("triggers:\n- type: cron", "this is a list"),
    ],
)
def test_a_slip_is_refused_with_its_remedy(tmp_path, text, advice):
    with pytest.raises(BadInput) as refusal:
        read_job(tmp_path, text)
    assert advice in str(refusal.value)


def test_the_remedies_work(tmp_path):
    job = read_job(tmp_path, r"{description: 'C:\temp, 1,000', project: null, deadline: ''}")
    assert (job.description, job.project, job.deadline) == (r"C:\temp, 1,000", None, "")


def test_weekdays_need_no_brackets(tmp_path):
    job = read_job(tmp_path, "triggers:\n  t:\n    type: daily_interval\n    days_of_week: mon, TUE")
    assert job.triggers["t"].days_of_week == ("MON", "TUE")


@pytest.mark.parametrize("text", ["C:\temp", "Q:\nwhy \nA:\tso", "Q:\nwhy"])
def test_an_export_keeps_escapes_that_are_meant(tmp_path, text):
    write_folder(Bundle(jobs={"job": Job(description=text)}), tmp_path)
    assert read_folder(tmp_path).jobs["job"].description == text
