"""The versions of snippets that a bundle adds. A version that is pinned as name@2 has one text on every server."""

from collections.abc import Iterable, Iterator

from batonflow.engine.inputs import written_references
from batonflow.engine.plan import Plan
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import Problem
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import SNIPPET
from batonflow.storage.catalog.snippets import find_snippet, split_reference


def pins(bundle: Bundle, plans: dict[str, Plan]) -> Iterator[tuple[str, str, int]]:
    """Each element that names a version of a snippet, with the name and the version."""

    def of_parameters(at: str, parameters: dict[str, Parameter]) -> Iterable[tuple[str, str]]:
        return ((f"{at}.{name}", as_text(each.value)) for name, each in parameters.items() if each.type == "snippet")

    references = list(of_parameters("parameters", bundle.parameters))
    for name, job in bundle.jobs.items():
        references += of_parameters(f"jobs.{name}.parameters", job.parameters)
    for name, plan in plans.items():
        tasks = (node.task for node in plan.nodes.values() if node.task)
        references += ((f"flows.{name}", written_references(task.build_inputs).get("snippet", "")) for task in tasks)
    for element, reference in references:
        name, version = split_reference(reference)
        if version is not None:
            yield element, name, version


class NewVersions:
    """`texts` holds what to add to each snippet, oldest first. `stored` is None when there is no server."""

    def __init__(self, bundle: Bundle, plans: dict[str, Plan], stored: Definitions | None, tenant: str) -> None:
        self._stored, self._tenant = stored, tenant
        self.texts: dict[str, list[str]] = {}
        self.problems: list[Problem] = []
        for reference in sorted(bundle.snippet_versions, key=lambda each: split_reference(each)[1] or 0):
            if cause := self._add_numbered(bundle, reference):
                self.problems.append(Problem(cause, element=f"snippet_versions.{reference}"))
        for name, snippet in bundle.snippets.items():
            if not (latest := self._latest(name)) or self._text(name, latest) != snippet.text:
                self.texts.setdefault(name, []).append(snippet.text)
        for element, name, version in pins(bundle, plans) if stored else ():
            if (latest := self._latest(name)) and not 1 <= version <= latest:
                cause = say(
                    "snippet {name} has no version {version}. Its latest here is {latest}",
                    name=name,
                    version=version,
                    latest=latest,
                )
                self.problems.append(Problem(cause, element=element))

    def _add_numbered(self, bundle: Bundle, reference: str) -> str | None:
        name, version = split_reference(reference)
        text, latest = bundle.snippet_versions[reference].text, self._latest(name)
        if not version or name not in bundle.snippets:
            return say("a numbered version, such as rate@1, must come with its snippet's current text")
        if version > latest + 1:
            return say("version {latest} of snippet {name} must come before it", latest=latest + 1, name=name)
        if version > latest:
            self.texts.setdefault(name, []).append(text)
        elif self._text(name, version) != text:
            return say(
                "version {version} of snippet {name} has another text on this server, and a version never "
                "changes. Give the snippet a new name, or pin a version that this server has",
                version=version,
                name=name,
            )
        return None

    def _latest_stored(self, name: str) -> int:
        head = self._stored.get(SNIPPET, self._tenant, name) if self._stored else None
        return head.version if head else 0

    def _latest(self, name: str) -> int:
        return self._latest_stored(name) + len(self.texts.get(name, ()))

    def _text(self, name: str, version: int) -> str:
        if self._stored and version <= self._latest_stored(name):
            return find_snippet(self._stored, self._tenant, f"{name}@{version}").text
        return self.texts[name][version - self._latest_stored(name) - 1]
