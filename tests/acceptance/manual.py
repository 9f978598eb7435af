"""Reads the code out of the manual's pages."""

from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from tests.cli.support import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [
    REPOSITORY / "README.md",
    *sorted(DOCS.rglob("*.md")),
    *sorted(REPOSITORY.glob("examples/**/*.md")),
]


@dataclass
class Code:
    page: Path
    line: int
    language: str  # "span" within a sentence or a table, and "" for an indented block
    text: str

    def __str__(self):
        return f"{self.page.relative_to(REPOSITORY)}:{self.line}"


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def rows_of(page, heading):
    """The cells of the table rows under a heading."""
    section = page.read_text("utf-8").split(f"# {heading}\n")[1].split("\n#")[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]


def code_in(*pages):
    for page in pages:
        for token in tokens_of(page):
            if token.type in ("fence", "code_block"):
                yield Code(page, token.map[0] + 1, token.info, token.content)
            for span in token.children or ():
                if span.type == "code_inline":
                    yield Code(page, token.map[0] + 1, "span", span.content)
