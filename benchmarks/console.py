"""Times the built console in Chromium, against an embedded server on loopback. Prints one JSON line a measure.

Each time ends at the frame after the page has changed. Every page is opened with an empty browser cache.
"""

import argparse
import asyncio
import contextlib
import functools
import itertools
import json
import os
import secrets
import shutil
import statistics
import sys
import time
from pathlib import Path

import aiohttp
from playwright.async_api import async_playwright
from stack import HOST, Stack, free_port, program, retry

NODES, LINES, JOBS = 300, 100_000, 50
PASSES, MANY_JOBS, TRADES, MANY_NODES = 10_000, 1000, 50_000, 2000  # the trades are 5 MB of JSON
APPROVE = {"approve": '<userTask id="approve"/>'}

# The page keeps its own time, so that the driver's round trips are not counted.
WATCHER = """
const painted = () => new Promise((done) =>
  requestAnimationFrame(() => setTimeout(() => done(performance.timeOrigin + performance.now()))));
window.shown = (selector, text = "") => new Promise((done) => {
  const look = () => {
    if (![...document.querySelectorAll(selector)].some((each) => each.textContent.includes(text))) return;
    observer.disconnect();
    done(painted());
  };
  const observer = new MutationObserver(look);
  observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  look();
});
for (const name of ["pointerdown", "input"])
  addEventListener(name, (event) => (window.acted = performance.timeOrigin + event.timeStamp), true);
"""
SCROLL = """async (selector) => {
  const target = document.querySelector(selector), frame = () => new Promise(requestAnimationFrame);
  let slowest = 0;
  for (let count = 0, last = await frame(); count < 60; count++) {
    if (target.matches(".log")) target.scrollTop -= 20000;
    else target.dispatchEvent(new WheelEvent("wheel", { deltaX: 200, bubbles: true }));
    const now = await frame();
    [slowest, last] = [Math.max(slowest, now - last), now];
  }
  return slowest;
}"""


def chain(job, nodes):
    nodes = {"start": '<startEvent id="start"/>', **nodes, "end": '<endEvent id="end"/>'}
    flows = (f'<sequenceFlow id="to-{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in itertools.pairwise(nodes))
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn">'
        f'<process id="{job}">{"".join(nodes.values())}{"".join(flows)}</process></definitions>'
    )


def steps(count):
    return {f"step{n}": f'<serviceTask id="step{n}" name="Step {n}" baton:type="noop"/>' for n in range(count)}


def shape(id):
    return f'.djs-element[data-element-id="{id}"]'


class Bench:
    def __init__(self, url, session, browser):
        self.url, self.session, self.browser = url, session, browser
        self.account = {"name": "bench", "password": secrets.token_urlsafe()}

    async def call(self, method, path, **options):
        async with self.session.request(method, f"{self.url}/api/v1/{path}", **options) as response:
            return await response.json()

    async def publish(self, job, nodes):
        await self.call("PUT", f"jobs/{job}/flow", data=chain(job, nodes).encode())

    async def play(self, job, wait=60, **variables):
        return (await self.call("POST", f"jobs/{job}/runs?wait={wait}", json={"variables": variables}))["id"]

    async def prepare(self):
        await retry(
            lambda: self.call("PUT", "users/bench", json={"password": self.account["password"], "role": "admin"})
        )
        chatty = f'<scriptTask id="chatty" scriptFormat="bash"><script>seq -f "line %.0f" {LINES}</script></scriptTask>'
        flows = {f"job{n}": steps(3) for n in range(JOBS)}
        flows |= {"small": APPROVE | steps(3), "log": {"chatty": chatty}}
        for job, nodes in flows.items():
            await self.publish(job, nodes)
            await self.play(job, wait=0)

    @contextlib.asynccontextmanager
    async def opened(self, path, selector, text=""):
        """The page, and the milliseconds from navigation until it showed `selector`."""
        async with await self.browser.new_context(viewport={"width": 1440, "height": 860}, locale="en") as context:
            await context.request.post(f"{self.url}/api/v1/login", data=self.account, fail_on_status_code=True)
            await context.add_init_script(f"{WATCHER}window.loaded = shown(...{json.dumps([selector, text])});")
            page = await context.new_page()
            await page.goto(f"{self.url}/#{path}", wait_until="commit")
            yield page, await page.evaluate("async () => await loaded - performance.timeOrigin")

    async def reaction(self, page, act, selector, text=""):
        """Milliseconds from a click or a keystroke until the page shows `selector`."""
        await page.evaluate("(sought) => { window.next = shown(...sought); }", [selector, text])
        await act()
        return await page.evaluate("async () => await next - acted")

    async def status_change(self, job):
        """From sending the request that completes a node, so its commit is included, until the node turns green."""
        run = await self.play(job, wait=0)
        async with self.opened(f"/runs/{run}", f"{shape('approve')}.tone-yellow") as (page, opening):
            await page.evaluate("(sought) => { window.next = shown(sought); }", f"{shape('approve')}.tone-teal")
            await asyncio.sleep(0.5)
            sent = time.time() * 1000
            await self.call("POST", f"runs/{run}/nodes/approve/complete", json={})
            return opening, await page.evaluate("next") - sent

    async def first_page(self):
        async with self.opened("/", "main a", "small") as (_, opening):
            return {"usable": opening}

    async def live_status(self):
        return {"on_screen": (await self.status_change("small"))[1]}

    async def large_diagram(self, nodes):
        await self.publish("large", APPROVE | steps(nodes - 1))
        times = dict(zip(("open_run", "status_on_screen"), await self.status_change("large"), strict=True))
        async with self.opened("/jobs/large", ".stage[data-ready]") as (page, times["open_designer"]):
            node, name = shape("step1"), page.get_by_role("textbox", name="Name", exact=True)
            times["select"] = await self.reaction(page, page.locator(node).click, f"{node}.selected")
            times["rename"] = await self.reaction(page, lambda: name.fill("Renamed"), node, "Renamed")
            times["slowest_pan_frame"] = await page.evaluate(SCROLL, ".djs-container > svg")
        return times

    async def long_log(self):
        times = {}
        async with self.opened(f"/runs/{await self.play('log')}", f"{shape('chatty')}.tone-teal") as (page, _):
            await page.locator(shape("chatty")).click()
            tab, sought = page.get_by_role("tab", name="Log"), page.get_by_label("Filter lines")
            times["open"] = await self.reaction(page, tab.click, ".log-line", f"line {LINES}")
            times["slowest_scroll_frame"] = await page.evaluate(SCROLL, ".log")
            times["filter"] = await self.reaction(
                page, lambda: sought.fill("line 54321"), ".log-line:only-child", "54321"
            )
        return times

    async def long_run(self, nodes, drawn, text="", **variables):
        """Opening a run that has ended, and picking one of its visits."""
        await self.publish("long", nodes)
        run, times = await self.play("long", **variables), {}
        async with self.opened(f"/runs/{run}", drawn, text) as (page, times["open"]):
            visit = page.locator(".timeline-row").nth(1)  # the first after the start
            times["select"] = await self.reaction(page, visit.click, ".inspector", "Attempt 1")
        return times

    async def long_loop(self):
        loop = '<multiInstanceLoopCharacteristics baton:collection="${items}" baton:item="item"/>'
        work = f'<serviceTask id="work" baton:type="noop">{loop}</serviceTask>'
        return await self.long_run({"work": work}, f"{shape('work')}.tone-teal", items=list(range(PASSES)))

    async def long_chain(self):
        return await self.long_run(steps(PASSES), "main button", "Draw it")

    async def large_variables(self):
        trades = [
            {"id": n, "account": f"account-{n:08}", "symbol": "600519.SH", "price": 1712.25, "side": "buy", "lots": 100}
            for n in range(TRADES)
        ]
        run, times = await self.play("small", wait=0, trades=trades), {}
        async with self.opened(f"/runs/{run}", f"{shape('approve')}.tone-yellow") as (page, times["open"]):
            tab = page.get_by_role("tab", name="Variables")
            times["show"] = await self.reaction(page, tab.click, "[role=tabpanel]", "account-00000000")
            times["select"] = await self.reaction(page, page.locator(shape("approve")).click, ".inspector", "Approve")
            times["complete"] = await self.reaction(
                page, page.get_by_role("button", name="Approve", exact=True).click, "header [data-status=succeeded]"
            )
        return times

    async def many_jobs(self):
        times, last = {}, f"job{MANY_JOBS - 1}"
        if not (await self.call("GET", f"jobs?text={last}"))["items"]:
            for n in range(JOBS, MANY_JOBS):
                await self.publish(f"job{n}", steps(3))
        async with self.opened("/jobs", "tbody a", "job0") as (page, times["open"]):
            sought = page.get_by_role("textbox", name="Search")
            times["search"] = await self.reaction(page, lambda: sought.fill(last), "tbody tr:only-child", last)
            times["clear_search"] = await self.reaction(page, sought.clear, "tbody a", "job0")
        return times


MEASURES = {
    "first_page": (Bench.first_page, {"target_ms": 1000}),
    "status_change": (Bench.live_status, {"target_ms": 250}),
    "large_diagram": (functools.partial(Bench.large_diagram, nodes=NODES), {"nodes": NODES}),
    "long_log": (Bench.long_log, {"lines": LINES}),
    "long_loop": (Bench.long_loop, {"items": PASSES}),
    "long_chain": (Bench.long_chain, {"nodes": PASSES}),
    "large_variables": (Bench.large_variables, {"megabytes": 5}),
    "huge_diagram": (functools.partial(Bench.large_diagram, nodes=MANY_NODES), {"nodes": MANY_NODES}),
    "many_jobs": (Bench.many_jobs, {"jobs": MANY_JOBS}),
}


async def report(bench, name, repeats):
    measure, facts = MEASURES[name]
    samples = [await asyncio.wait_for(measure(bench), 120) for _ in range(repeats)]
    line = {"measure": name, **facts, "repeats": repeats}
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        line[f"{key}_ms"] = {"median": round(statistics.median(values)), "max": round(max(values))}
    print(json.dumps(line), flush=True)


async def main(names, repeats):
    stack, token, address = Stack(), secrets.token_urlsafe(), f"{HOST}:{free_port()}"
    command = Path(sys.executable).with_name("batonflow")
    try:
        stack.spawn(
            command, "serve", "--data", f"{stack.dir}/data", "--listen", address, env={"BATONFLOW_TOKEN": token}
        )
        async with (
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}, raise_for_status=True) as session,
            async_playwright() as playwright,
            await playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"]) as browser,
        ):
            bench = Bench(f"http://{address}", session, browser)
            await bench.prepare()
            await stack.settle()
            for name in names:
                await report(bench, name, repeats)
    finally:
        stack.kill()
        shutil.rmtree(stack.dir)


if __name__ == "__main__":
    # The caller's settings would change what is measured, and could point at a real database.
    for name in [name for name in os.environ if name.startswith("BATONFLOW_")]:
        del os.environ[name]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    options = parser.parse_args()
    asyncio.run(main(options.measures, options.repeats))
