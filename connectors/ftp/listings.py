"""Reads the lines of FTP listings.

aioftp's own readers give up on a whole folder over one name in another encoding, a "total" line or IIS's two-digit
years, and they trim names. Times in a LIST are rounded and in an unknown zone, so they are left out.
"""

import re
from datetime import UTC, datetime

from batonflow.connectors.file_patterns import Entry, FileError, Kind

_UNIX = re.compile(
    r"(?P<type>[-a-zA-Z])[-a-zA-Z]{9}\S? +\S+ +\S.*? (?P<size>\d+) +"
    r"(?:\d{0,2}[^\s\d]+ +\d{1,2}\S? +(?:\d{1,2}:\d\d|\d{4})|\d{4}-\d\d-\d\d +\d\d:\d\d) (?P<name>.+)"
)
_WINDOWS = re.compile(
    r"\d[-/.\d]{7,9} +\d{1,2}:\d\d ?(?:[AP]M)? +(?:<(?P<folder>[A-Z]+)>|(?P<size>\d[\d,]*)) +(?P<name>.+)"
)
_SUMMARY = re.compile(r"total +\d+", re.IGNORECASE)
_UNIX_KINDS: dict[str, Kind] = {"-": "file", "d": "folder", "l": "link"}
_MLSD_KINDS: dict[str, Kind] = {"file": "file", "dir": "folder"}
_LONGEST_LINE = 4096


class UnknownForm(FileError):
    """A line of a listing is in no form that is known here."""


def read_list_line(line: str) -> Entry | None:
    if len(line) <= _LONGEST_LINE:
        if found := _UNIX.fullmatch(line):
            kind = _UNIX_KINDS.get(found["type"], "other")
            name = found["name"].partition(" -> ")[0] if kind == "link" else found["name"]
            return Entry(name, kind, int(found["size"]))
        if found := _WINDOWS.fullmatch(line):
            if found["folder"]:
                return Entry(found["name"], "folder" if found["folder"] == "DIR" else "link")
            return Entry(found["name"], "file", int(found["size"].replace(",", "")))
        if _SUMMARY.fullmatch(line):
            return None
    raise UnknownForm(f"the server lists files in an unknown form: {line[:200]!r}")


def read_mlsd_line(line: str) -> Entry | None:
    head, _, name = line.partition(" ")
    facts = dict(fact.partition("=")[::2] for fact in head.lower().split(";"))
    kind = facts.get("type", "")
    if kind in ("cdir", "pdir"):
        return None
    size = facts.get("size", "")
    if "link" in kind:
        return Entry(name, "link")
    if not (kind == "dir" or kind.startswith("os.unix") or (kind == "file" and size.isdecimal())):
        return Entry(name, "unknown")
    modified = read_time(facts.get("modify", ""))
    return Entry(name, _MLSD_KINDS.get(kind, "other"), int(size) if size.isdecimal() else 0, modified)


def read_nlst_line(line: str, folder: str) -> Entry:
    """Some servers put the folder before a name, or a slash after a folder's."""
    return Entry(line.removeprefix(f"{folder.rstrip('/')}/").removeprefix("./").removesuffix("/"), "unknown")


def read_time(text: str) -> datetime | None:
    """A time as MDTM and MLSD give it."""
    try:
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").replace(tzinfo=UTC)
    except ValueError:
        return None
