"""The outcomes of tests, in words and as JUnit XML."""

import re
from collections import defaultdict
from collections.abc import Iterator

from lxml import etree

from batonflow.testing.coverage import Coverage
from batonflow.testing.playing import Outcome

_LONGEST_VALUE = 2000
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def details(outcome: Outcome) -> Iterator[str]:
    yield from map(str, outcome.errors)
    for place, expected, actual in outcome.mismatches:
        yield f"{place.file}:{place.line}: {place.element}"
        yield f"  expected: {_cut(expected)}"
        yield f"  actual:   {_cut(actual)}"


def verdict(outcome: Outcome) -> str:
    return "ERROR" if outcome.errors else "FAIL" if outcome.mismatches else "ok"


def unreached(coverage: Coverage) -> Iterator[str]:
    nodes, branches = list(coverage.nodes()), list(coverage.branches())
    by_job = defaultdict(list)
    for job, name, was_reached in nodes + branches:
        if not was_reached:
            by_job[job].append(name)
    counts = (f"{sum(each[2] for each in items)} of {len(items)}" for items in (nodes, branches))
    yield "The tests reached {} nodes and {} branches".format(*counts) + (". No test reached:" if by_job else "")
    yield from (f"  {job}: {', '.join(names)}" for job, names in sorted(by_job.items()))


def junit(outcomes: list[Outcome]) -> bytes:
    def clean(text: object) -> str:
        return _NOT_IN_XML.sub("\ufffd", str(text))

    def totals(some: list[Outcome]) -> dict[str, str]:
        verdicts = list(map(verdict, some))
        counts = {"tests": len(some), "failures": verdicts.count("FAIL"), "errors": verdicts.count("ERROR")}
        return {name: str(count) for name, count in counts.items()} | {
            "time": f"{sum(each.seconds for each in some):.3f}"
        }

    by_file = defaultdict(list)
    for outcome in outcomes:
        by_file[clean(outcome.case.file)].append(outcome)
    root = etree.Element("testsuites", totals(outcomes), name="batonflow")
    for file, some in by_file.items():
        suite = etree.SubElement(root, "testsuite", totals(some), name=file)
        for outcome in some:
            names = {"name": clean(outcome.case.name), "classname": file, "file": file}
            case = etree.SubElement(suite, "testcase", names, time=f"{outcome.seconds:.3f}")
            if lines := list(map(clean, details(outcome))):
                message = " ".join(line.strip() for line in lines[: 1 if outcome.errors else 3])
                etree.SubElement(case, "error" if outcome.errors else "failure", message=message).text = "\n".join(
                    lines
                )
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)
