"""The plain-text part of an HTML mail: its words, lines, table rows and links."""

import re
from html.parser import HTMLParser

_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "ul", "ol", "pre", "blockquote", "hr"}
_LINES = {"div", "tr", "li", "dt", "dd", "caption", "section", "header", "footer"}
_UNSEEN = {"style", "script", "title"}
_SPACES = re.compile(r"[ \t\r\n\f]+")


def plain_text(html: str) -> str:
    reader = _Reader()
    reader.feed(html)
    reader.close()
    return "".join(reader.pieces).strip("\n") + "\n"


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._breaks = 0  # line breaks to write before the next text
        self._gap = ""  # the space or tabs to write before it
        self._first_cell = True
        self._unseen = self._preformatted = False
        self._link: tuple[str, int] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._mark(tag, opening=True)
        if tag == "br":
            self._breaks += 1
        elif tag == "li":
            self._write("- ")
        elif tag == "tr":
            self._first_cell = True
        elif tag in ("td", "th"):
            self._gap = self._gap.strip(" ") + ("" if self._first_cell else "\t")
            self._first_cell = False
        elif tag == "a":
            self._link = (dict(attrs).get("href") or "", len(self.pieces))

    def handle_endtag(self, tag: str) -> None:
        self._mark(tag, opening=False)
        if tag == "a" and self._link:
            (url, start), self._link = self._link, None
            if url.startswith(("http://", "https://")) and url not in "".join(self.pieces[start:]):
                self.pieces.append(f" ({url})")

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if self._preformatted:
            self._write(data)
            return
        text = _SPACES.sub(" ", data)
        if text.startswith(" ") and self.pieces and not self.pieces[-1].endswith(" "):
            self._gap = self._gap or " "
        if words := text.strip(" "):
            self._write(words)
            self._gap = " " if text.endswith(" ") else ""

    def _mark(self, tag: str, *, opening: bool) -> None:
        if tag in _UNSEEN:
            self._unseen = opening
        elif tag in _PARAGRAPHS or tag in _LINES:
            self._breaks = max(self._breaks, 2 if tag in _PARAGRAPHS else 1)
            if tag == "tr":
                self._gap = ""
            elif tag == "pre":
                self._preformatted = opening

    def _write(self, text: str) -> None:
        self.pieces.append("\n" * self._breaks + (self._gap.strip(" ") if self._breaks else self._gap) + text)
        self._breaks, self._gap = 0, ""
