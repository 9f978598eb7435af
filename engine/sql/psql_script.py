"""Read a PostgreSQL script as psql does."""

import re

from batonflow.engine.sql.scripts import LOAD_ADVICE, Script, Unrunnable
from batonflow.schemas.errors import BadInput

_TOKEN = re.compile(
    r"""(?P<comment>--[^\r\n]*)
      | (?P<string>[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+'|(?P<tag>\$(?:[^\W\d]\w*)?\$)(?P<body>.*?)(?P=tag))
      | (?P<name>"(?:[^"]|"")*+")
      | (?P<unclosed>[eE]?'|"|\$(?:[^\W\d]\w*)?\$)
      | (?P<word>[^\W\d][\w$]*)
      | /\* | \\[^\s\\]* | [();]""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ROUTINE = re.compile(r"create (?:or replace )?(?:function|procedure)\b")
_CLIENT_COPY = re.compile(r"\s*copy\b.*\b(from|to)\s+(?:stdin|stdout)\b", re.DOTALL)
_END_OF_DATA = re.compile(r"^\\\.\r?$", re.MULTILINE)
# These change only what psql shows, or ask for what a node does anyway.
_PASSED_OVER = re.compile(
    r"\\(?:(?:echo|timing|pset|x|t|a|restrict|unrestrict)\b|set\s+(?:VERBOSITY|ECHO|QUIET)\b"
    r"|set\s+ON_ERROR_STOP(?i:\s+'?(?:on|true|1)'?)?\s*$)"
)
_OTHER_LANGUAGE = re.compile(r"\blanguage\s+(?!plpgsql\b|sql\b)\w")
_IN_BODY = re.compile(r"\[[^\[\]]*\]|((?<![\w:)\]'\"]):[^\W\d][\w.]*|\{\{ *[^\W\d][\w.]* *\}\})")


def read_psql(text: str) -> Script:
    return _Reader(text).read()


class _Reader:
    def __init__(self, text: str) -> None:
        self._script = Script(text)
        self._begin(0)

    def _begin(self, position: int) -> None:
        self._start = self._position = position
        self._brackets = self._blocks = 0
        self._words: list[str] = []  # the first four
        self._bodies: list[tuple[int, int]] = []

    def read(self) -> Script:
        script = self._script
        while token := _TOKEN.search(script.text, self._position):
            self._position = token.end()
            if token["word"]:
                self._word(token[0].lower())
            elif self._hides(token):
                continue
            elif token[0] in "()":
                self._brackets = max(0, self._brackets + (1 if token[0] == "(" else -1))
            elif token[0] != ";":
                self._command(token)
            elif not (self._brackets or self._blocks):
                self._end(token.start())
        self._end(len(script.text))
        return script

    def mask(self) -> str:
        while token := _TOKEN.search(self._script.text, self._position):
            self._position = token.end()
            self._hides(token)
        return self._script.code()

    def _hides(self, token: re.Match[str]) -> bool:
        if token["unclosed"]:
            raise self._script.unclosed(token.start())
        if token[0] == "/*":
            self._position = self._comment_end(token.start())
        elif not (token["comment"] or token["string"] or token["name"]):
            return False
        if token["tag"]:
            self._bodies.append(token.span("body"))
        self._script.hide(token.start(), self._position, "'" if token["string"] else '"' if token["name"] else " ")
        return True

    def _comment_end(self, start: int) -> int:
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self._script.text, start):
            depth += 1 if edge[0] == "/*" else -1
            if not depth:
                return edge.end()
        raise self._script.unclosed(start)

    def _word(self, word: str) -> None:
        """A routine's BEGIN ATOMIC keeps its semicolons until its END."""
        if len(self._words) < 4:
            self._words.append(word)
        if word in ("begin", "case", "end") and not self._brackets and self._is_routine():
            if word == "begin" or (word == "case" and self._blocks):
                self._blocks += 1
            elif word == "end" and self._blocks:
                self._blocks -= 1

    def _is_routine(self) -> bool:
        return bool(_ROUTINE.match(" ".join(self._words)))

    def _command(self, token: re.Match[str]) -> None:
        script, start = self._script, token.start()
        end = script.line_end(start)
        command = script.text[start:end].strip()
        if command in ("\\g", "\\gx") or token[0] == "\\;":
            script.hide(*token.span())
            self._end(start)
        elif _PASSED_OVER.match(command) and not script.code(self._start, start).strip():
            script.hide(start, end)
            self._begin(end)
        else:
            advice = LOAD_ADVICE if token[0] == "\\copy" else "Remove it. Values come from variables, as :name"
            # In the middle of a line, it may be an escape in one of MySQL's strings.
            starts_line = not script.text[script.text.rfind("\n", 0, start) + 1 : start].strip()
            raise (Unrunnable if starts_line or token[0] == "\\copy" else BadInput)(
                f"line {script.line(start)} of the SQL has {token[0][:30]}, which only psql knows. {advice}"
            )

    def _end(self, end: int) -> None:
        script = self._script
        script.spans.append((self._start, end))
        if self._words[:1] == ["do"] or self._is_routine():
            self._check_bodies(script.code(self._start, end))
        if self._words[:1] == ["copy"] and (copy := _CLIENT_COPY.match(script.code(self._start, end))):
            if copy[1] == "to":
                raise Unrunnable(
                    f"line {script.line(end)} of the SQL copies to STDOUT. Write a select, and set the `file` input"
                )
            self._take_data(end)
        self._begin(self._position)

    def _take_data(self, end: int) -> None:
        script = self._script
        first = script.line_end(end) + 1
        rest = script.text[self._position : first].strip()
        last = _END_OF_DATA.search(script.text, first)
        if not last or (rest and not rest.startswith("--")):
            raise Unrunnable(
                f"line {script.line(end)} of the SQL copies from STDIN, so the lines after it must be the data, "
                f"ending with a line that is only \\. and is not indented. To load a file: {LOAD_ADVICE.lower()}"
            )
        script.copy_data[self._start] = first, last.start()
        script.hide(self._position, last.end())
        self._position = last.end()

    def _check_bodies(self, code: str) -> None:
        if _OTHER_LANGUAGE.search(code) or not (self._words[0] == "do" or "language" in code):
            return
        for start, end in self._bodies:
            try:
                body = _Reader(self._script.text[start:end]).mask()
            except BadInput:  # the server will say what is wrong with it
                continue
            if found := next((each for each in _IN_BODY.finditer(body) if each[1]), None):
                written = self._script.text[start + found.start() : start + found.end()]
                raise Unrunnable(
                    f"line {self._script.line(start + found.start())} of the SQL has {written} inside a DO block or "
                    "a routine's body, which PostgreSQL takes as one string. Before the block, run "
                    "select set_config('my.name', :name, true), and inside it read current_setting('my.name')"
                )
