"""Over generated flows whose scripts change files: each script of a rerun sees what it saw in a fresh run."""

import itertools
import random

import pytest

from tests.support.diagrams import diagram, each, element, path, script
from tests.support.stacks import add_host, cluster_only, embedded_only

# Each script notes, outside the run, its name, its passes and all that it sees.
NOTE = 'grep -r "" . | sort > "$notes/{id}-$tag" || true\n'


class Flows:
    """Work that runs in parallel writes under names of its own, so that a fresh run has one right outcome."""

    def __init__(self, seed, pools):
        self.pools = itertools.cycle(random.Random(seed).choices(pools, k=101))
        self.random = random.Random(seed)
        self.ids = (f"n{number}" for number in itertools.count())
        self.children = {}

    def sequence(self, depth, own, items, blind=False):
        """Elements, and the ids of the first and last."""
        parts = [self.part(depth, own, items, blind) for _ in range(self.random.randint(2, 3))]
        flows = [path(one[2], other[1]) for one, other in itertools.pairwise(parts)]
        return "".join([*(part[0] for part in parts), *flows]), parts[0][1], parts[-1][2]

    def body(self, *arguments):
        elements, first, _ = self.sequence(*arguments)
        start = next(self.ids)
        return element("startEvent", start) + elements + path(start, first)

    def part(self, depth, own, items, blind):
        id = next(self.ids)
        kind = self.random.choice(["script", "sequential", "parallel", "fork", "call"]) if depth else "script"
        if kind == "script":
            return script(id, self.source(id, own, items, blind), pool=next(self.pools)), id, id
        if kind == "call":
            self.children[id] = diagram(self.body(depth - 1, own, items, blind), job=id)
            return element("callActivity", id, calledElement=id), id, id
        if kind == "fork":
            join, branches = next(self.ids), [self.sequence(depth - 1, f"{own}{id}{n}_", items, True) for n in "ab"]
            joined = [elements + path(id, first) + path(last, join) for elements, first, last in branches]
            return "".join([element("parallelGateway", id), element("parallelGateway", join), *joined]), id, join
        own += f"${{i{id}}}_" if kind == "parallel" else ""
        passes = each("${pair}", f"i{id}", sequential=kind == "sequential")
        return element("subProcess", id, passes, self.body(depth - 1, own, [*items, f"i{id}"], blind)), id, id

    def source(self, id, own, items, blind):
        """A script on a branch is `blind` to all but its own files, as the other branch's come when they come."""
        note = NOTE.replace("| sort", f'| grep -F "./{own}" | sort') if blind else NOTE
        lines = ["tag=" + "".join(f"${item}" for item in items), note.replace("{id}", id)]
        for _ in range(self.random.randint(1, 3)):
            one, other = (f'"{own}{name}"' for name in self.random.sample("abc", 2))
            changes = [
                f"echo {id}$tag > {one}",
                f"echo {id}$tag >> {one}",
                f"rm -f {one}",
                f"if [ -f {one} ]; then mv {one} {other}; fi",
                f"if [ -f {one} ]; then cp {one} {other}; fi",
                f'mkdir -p "{own}d"; echo {id}$tag >> "{own}d/e"',
                f'rm -rf "{own}d"',
            ]
            lines.append(self.random.choice(changes))
        return "\n".join(lines)


def take(notes):
    seen = {file.name: file.read_text() for file in notes.iterdir()}
    for file in notes.iterdir():
        file.unlink()
    return seen


async def play(stack, flows):
    """Return the run, and what each of its scripts saw."""
    notes = stack.folder / "notes"
    notes.mkdir(exist_ok=True)
    elements, first, last = flows.sequence(2, "", [])
    ending = script("last", NOTE.replace("{id}-$tag", "last"))
    flow = diagram(element("startEvent", "start"), elements, ending, path("start", first), path(last, "last"))
    for job, child in flows.children.items():
        await stack.publish(child, job)
    run = await stack.play(flow, {"pair": ["x", "y"], "notes": str(notes)})
    assert run["status"] == "succeeded", run["error"]
    return run, take(notes)


@embedded_only
@pytest.mark.parametrize("seed", range(6))
async def test_a_rerun_from_any_node_sees_the_files_of_a_fresh_run(stack, seed):
    flows = Flows(seed, ["default"])
    await check_reruns(stack, flows, *await play(stack, flows))


@cluster_only
@pytest.mark.parametrize("seed", range(1))
async def test_scripts_on_three_hosts_see_what_they_would_on_one(stack, seed):
    for name in "bc":
        await add_host(stack, name)
    _, on_one = await play(stack, Flows(seed, ["default"]))
    flows = Flows(seed, ["default", "b", "c"])
    run, on_three = await play(stack, flows)
    assert on_three == on_one
    await check_reruns(stack, flows, run, on_one)


async def check_reruns(stack, flows, first, fresh):
    runs, notes = [first], stack.folder / "notes"

    async def rerun(run, node):
        again = await stack.post(f"runs/{run['id']}/rerun", {"from": node}, wait=30)
        assert again["status"] == "succeeded", again["error"]
        seen = take(notes)
        assert seen and seen == {name: fresh[name] for name in seen}, f"from {node}"
        return again

    def reached(run):
        return sorted({visit["id"] for visit in run["nodes"] if visit["type"] != "parallelGateway"})

    for _ in range(5):  # some are reruns of reruns
        run = flows.random.choice(runs)
        runs.append(await rerun(run, flows.random.choice(reached(run))))
    for child in runs[0]["children"][-2:]:
        run = await stack.run({"id": child})
        await rerun(run, flows.random.choice(reached(run)))
