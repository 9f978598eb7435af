from tests.cli.support import publish
from tests.support.diagrams import chain, script, task


def test_a_dry_run_and_versions_diff_say_what_changes_in_a_flow(served):
    publish(served, "fees", script("work", "a\nb"), task("old"))
    file = served.write("fees/fees.bpmn", chain(script("work", "a\nc", retries=2), job="fees"))
    expected = [
        "change scriptTask work",
        "    script:",
        "    @@ -1,2 +1,2 @@",
        "     a",
        "    -b",
        "    +c",
        '    baton:retries: (not set) -> "2"',
        "add sequenceFlow work → end",
        "remove serviceTask old",
        "remove sequenceFlow work → old",
        "remove sequenceFlow old → end",
    ]
    said = served("apply", file, "--dry-run", exits=1).stdout.splitlines()
    assert said == ["update flow fees", *(f"    {line}" for line in expected), "1 would change, 0 unchanged"]
    served("apply", file)
    assert served("versions", "diff", "fees", "1").stdout.splitlines() == expected
