from tests.support.diagrams import chain, element, task


def test_every_problem_is_listed_with_its_file_line_and_element(cli):
    flow = chain(task("a", "htp"), element("complexGateway", "b")).replace(b"<serviceTask", b"\n<serviceTask")
    cli.write("jobs/bad.bpmn", flow.replace(b"<complexGateway", b"\n<complexGateway"))
    cli.write("good.bpmn", chain(task("a")))
    problems = cli.json("validate", "good.bpmn", "jobs", exits=2)["problems"]
    assert [(each["file"], each["line"], each["element"]) for each in problems] == [
        ("jobs/bad.bpmn", 2, "a"),
        ("jobs/bad.bpmn", 3, "b"),
    ]
    assert "jobs/bad.bpmn:3: b: " in cli("validate", "jobs/bad.bpmn", exits=2).stdout


def test_warnings_alone_pass(cli):
    out = cli("validate", cli.write("job.bpmn", chain(task("a"), extra=task("stray")))).stdout
    assert "warning: stray" in out and "0 errors" in out


def test_a_missing_path_or_an_empty_folder_is_bad_input(cli):
    (cli.folder / "empty").mkdir()
    assert "absent.bpmn" in cli("validate", "absent.bpmn", exits=2).stderr
    assert "empty" in cli("validate", "empty", exits=2).stderr
