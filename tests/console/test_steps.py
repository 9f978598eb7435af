"""A job that was applied as steps, in the designer."""

from playwright.async_api import expect

from batonflow.definitions import read_folder
from batonflow.schemas.definitions import Source
from tests.console.canvas import ready, shape
from tests.console.editing import button
from tests.support.steps import written

STEPS = """\
steps:
  - if: ${breaks > 0}
    then: [{approval: Go on with breaks, timeout: PT1H, catch: {rejected: [{fail: breaks_found}]}}]
    else:
      - parallel: [{id: pack, bash: tar czf out.tgz *.csv}, [{wait: PT1M}, {send: packed}]]
      - {for_each: clients, steps: [{id: report, type: noop}]}
"""


async def test_steps_open_laid_out_and_their_version_shows_its_commit(console, tmp_path):
    bundle = read_folder(written(tmp_path / "jobs", {"job.yaml": STEPS}))
    bundle.source = Source("jobs", commit="0123456789" * 4 + "-dirty")
    await console.stack.post("apply?reason=<b>ticket</b> 812", bundle)
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await expect(shape(page, "approval")).to_contain_text("Go on with")
    await expect(page.locator(".djs-connection")).to_have_count(bundle.flows["job"].count(b"<sequenceFlow"))
    await expect(page.get_by_text("Published v1")).to_be_visible()
    await console.photograph(page, "steps")
    await button(page, "Versions").click()
    await expect(page.get_by_role("group", name="v1")).to_contain_text("Commit 012345678901-dirty<b>ticket</b> 812")
