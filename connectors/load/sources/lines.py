"""A text file, read in chunks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator

from batonflow.connectors.load.batches import CHUNK_SIZE
from batonflow.engine.charsets import charset_to_read
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_LINE_LENGTH
from batonflow.schemas.nodes.script import encoding_problems
from batonflow.schemas.sentences import say


def codec_for(given: str, start: bytes = b"") -> str:
    """A byte order mark overrules the input, as it cannot be mistaken."""
    for problem in encoding_problems(given or "utf-8"):
        raise BadInput(problem)
    marked = charset_to_read("", start[:4]) if start.startswith((codecs.BOM_UTF8, b"\xff\xfe", b"\xfe\xff")) else ""
    return marked or charset_to_read("", b"", given)


def undecodable(encoding: str) -> str:
    return say("it is not {encoding} text. Set `encoding` to the file's, such as gbk or cp1252", encoding=encoding)


def check_not_utf8(data: bytes, encoding: str) -> None:
    """Most UTF-8 also decodes as GBK or cp1252, to nonsense."""
    if encoding.startswith("utf") or data.isascii():
        return
    try:
        text = data.decode()
    except UnicodeError:
        return
    # A few Chinese words, such as 茅台 in GBK, are by chance the UTF-8 of accents.
    is_double_byte = len("中".encode(encoding, "ignore")) > 1
    if not is_double_byte or re.search("[\u3000-\ud7a3]{2}", text):
        raise BadInput(say("it is UTF-8 text, and not {encoding}. Set `encoding` to utf-8", encoding=encoding))


class Lines:
    """Every line is checked to be text in the encoding."""

    def __init__(self, stream: io.BufferedReader, encoding: str, *, as_bytes: bool = False) -> None:
        """With `as_bytes`, each character stands for one byte."""
        start = stream.peek(4)
        if start.startswith((b"PK\x03\x04", b"\x1f\x8b\x08", b"\xd0\xcf\x11\xe0")):
            raise BadInput(say("it is an archive or a workbook, so its name must end in .zip, .gz or .xlsx"))
        self.encoding = codec_for(encoding, start)
        # Where files that begin with a mark were joined, each part still has its own.
        self._inner_mark = ""
        if start.startswith(codecs.BOM_UTF8):
            stream.read(3)
            self._inner_mark = codecs.BOM_UTF8.decode("latin-1" if as_bytes else "utf-8")
        self._may_be_mistaken = not self.encoding.startswith("utf")
        self._text = io.TextIOWrapper(stream, "latin-1" if as_bytes else self.encoding, "surrogateescape", newline="")
        self._ahead: list[str] = []
        self.number = 1  # of the next line

    def peek(self, count: int) -> list[str]:
        while len(self._ahead) < count and sum(map(len, self._ahead)) < CHUNK_SIZE and (line := self._read(0)):
            self._encoded(line, self.number + len(self._ahead))
            self._ahead.append(line)
        return self._ahead[:count]

    def take(self) -> str:
        """One line, which is empty at the end."""
        if not self.peek(1):
            return ""
        self.number += 1
        return self._ahead.pop(0)

    def skip(self, count: int) -> None:
        for _ in range(count):
            self.take()

    def chunks(self) -> Iterator[tuple[int, int, bytes]]:
        """The number of its first line, how many it has, and its text in UTF-8."""
        while text := "".join(self._ahead) + self._read(CHUNK_SIZE):
            self._ahead = []
            if self._may_be_mistaken and not text.isascii():
                self._may_be_mistaken = False  # the first chunk that is not ASCII decides
                check_not_utf8(text.encode(self._text.encoding, "surrogateescape"), self.encoding)
            if self._inner_mark and self._inner_mark in text:
                text = text.removeprefix(self._inner_mark).replace("\n" + self._inner_mark, "\n")
            first, data = self.number, self._encoded(text, self.number)
            if not text.endswith(("\n", "\r")):
                data = data.removesuffix(b"\x1a")  # DOS's end of file
            count = _line_ends(data) + (not data.endswith((b"\n", b"\r")))
            self.number += count
            yield first, count, data

    def _read(self, size: int) -> str:
        try:
            text, rest = self._text.read(size), self._text.readline(MAX_LINE_LENGTH)
        except UnicodeError:
            raise BadInput(undecodable(self.encoding)) from None
        if len(rest) == MAX_LINE_LENGTH:
            raise BadInput(say("it has a line of more than {limit} characters", limit=f"{MAX_LINE_LENGTH:,}"))
        return text + rest

    def _encoded(self, text: str, first: int) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = first + _line_ends(text[: error.start].encode())
            raise BadInput(say("line {line}: {encoding}", line=line, encoding=undecodable(self.encoding))) from None


def _line_ends(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)
