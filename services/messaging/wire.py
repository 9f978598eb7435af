"""Requests and replies between two servers, sent in batches and cut to fit the bus."""

import struct
from collections.abc import Iterator

import msgspec

from batonflow.schemas.errors import Problem
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.values import encode_json

FORMAT = 1
_LARGEST_FRAME_BYTES = 256 * 1024
_HEADER = struct.Struct("!BQHH")  # format, envelope id, frame number, frame count
_STREAM = b"\x80"  # in place of the format: a stream's number and plain bytes follow
_STREAM_HEADER = struct.Struct("!cQ")
_MOST_PARTIAL = 16


class Refused(msgspec.Struct, array_like=True):
    """A Refusal on the wire."""

    status: int
    message: str
    problems: list[Problem]
    wording: Wordings = {}

    def __post_init__(self) -> None:
        keep_wording(self)


class Envelope(msgspec.Struct, array_like=True):
    """All that one server sends another in one round of the event loop."""

    sender: str
    requests: list[tuple[int, msgspec.Raw]] = []
    replies: list[tuple[int, msgspec.Raw]] = []
    refusals: list[tuple[int, Refused]] = []


_decode_envelope = msgspec.json.Decoder(Envelope).decode


def frames(envelope: Envelope, envelope_id: int, most_bytes: int) -> Iterator[bytes]:
    data = encode_json(envelope)
    size = min(most_bytes, _LARGEST_FRAME_BYTES) - _HEADER.size
    starts = range(0, len(data), size)
    for number, start in enumerate(starts):
        yield _HEADER.pack(FORMAT, envelope_id, number, len(starts)) + data[start : start + size]


def stream_frames(stream: int, data: bytes, most_bytes: int) -> Iterator[bytes]:
    header, size = _STREAM_HEADER.pack(_STREAM, stream), min(most_bytes, _LARGEST_FRAME_BYTES) - _STREAM_HEADER.size
    for start in range(0, len(data), size):
        yield header + memoryview(data)[start : start + size]


def read_stream_frame(frame: bytes) -> tuple[int, memoryview] | None:
    if not frame.startswith(_STREAM):
        return None
    return _STREAM_HEADER.unpack_from(frame)[1], memoryview(frame)[_STREAM_HEADER.size :]


class Assembler:
    """An envelope that lacks a frame is dropped in the end; its sender asks again."""

    def __init__(self) -> None:
        self._partial: dict[int, dict[int, bytes]] = {}

    def add(self, frame: bytes) -> Envelope | None:
        format, envelope_id, number, count = _HEADER.unpack_from(frame)
        if format != FORMAT:
            raise ValueError(f"a server speaks format {format}, and this one {FORMAT}")
        if count == 1:
            return _decode_envelope(frame[_HEADER.size :])
        parts = self._partial.setdefault(envelope_id, {})
        parts[number] = frame[_HEADER.size :]
        if len(parts) == count:
            del self._partial[envelope_id]
            return _decode_envelope(b"".join(parts[number] for number in range(count)))
        if len(self._partial) > _MOST_PARTIAL:
            del self._partial[next(iter(self._partial))]
        return None
