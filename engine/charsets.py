"""The charsets that HTTP bodies declare."""

import codecs
import functools
import re

_IN_CONTENT_TYPE = re.compile(r"""charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_IN_DOCUMENT = re.compile(
    r"""\s*<\?xml[^>]*?\sencoding\s*=\s*["']([\w-]+)|\s*<.*?\bmeta\s[^>]*?charset\s*=\s*["']?([\w-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
}
_DECLARED_WITHIN = 1024
# The supersets that these labels mean on the web.
_READ_AS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}


@functools.lru_cache(256)
def _in_content_type(content_type: str) -> str | None:
    declared = _IN_CONTENT_TYPE.search(content_type)
    return declared[1].lower() if declared else None


def _in_document(start: str) -> str | None:
    declared = _IN_DOCUMENT.match(start[:_DECLARED_WITHIN])
    return (declared[1] or declared[2]).lower() if declared else None


@functools.lru_cache(256)
def _codec(label: str | None) -> str | None:
    """None for a label that names no charset, such as `binary`."""
    try:
        b"\xff".decode(name := (label or "").removeprefix("x-"), "backslashreplace")
    except (LookupError, ValueError):
        return None
    return codecs.lookup(name).name


def charset_to_write(content_type: str, text: str = "") -> str:
    charset = _in_content_type(content_type) or _in_document(text) or "utf-8"
    return "gbk" if charset == "gb2312" else charset


def charset_to_read(content_type: str, content: bytes, given: str = "") -> str:
    """The one that is given, else that of a byte order mark, the Content-Type or the document, else UTF-8."""
    charset = _codec(given) or _MARKS.get(content[:4]) or _MARKS.get(content[:3]) or _MARKS.get(content[:2])
    if charset is None:
        charset = _codec(_in_content_type(content_type))
        # Servlet containers say ISO-8859-1 when they have not been told, whatever the document is in.
        if charset in (None, "iso8859-1") and content[:64].lstrip().startswith(b"<"):
            own = _codec(_in_document(content[:_DECLARED_WITHIN].decode("latin-1")))
            # A declaration that could be read byte by byte is not in UTF-16, whatever it says.
            charset = "utf-8" if own == "utf-16" else own or charset
    return _READ_AS.get(charset, charset) if charset else "utf-8"
