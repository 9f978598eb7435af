"""What a load would make of a sample file."""

from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.limits import MAX_SAMPLE_BYTES
from batonflow.schemas.requests import Request
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.values import Variables


class LoadPreviewRequest(Request):
    inputs: Annotated[dict[str, str], Meta(description="The node's inputs, as they are written in the diagram")]
    name: Annotated[str, Meta(description="The sample's name, whose ending gives its format", max_length=255)]
    content: Annotated[bytes, Meta(description="The sample, or its start", max_length=MAX_SAMPLE_BYTES)]
    job: Annotated[str | None, Meta(description="Gives `run`, and the executors that reach the database")] = None
    data: Annotated[Variables | None, Meta(description="Variables for the inputs' expressions")] = None


class PreviewColumn(msgspec.Struct):
    name: str
    type: str
    field: str | None = None  # the header name or position that fills it


class LoadPreview(msgspec.Struct):
    columns: list[PreviewColumn]  # the table's
    fields: list[str] = []  # the sample's header names, or its positions
    rows: list[dict[str, str | None]] = []
    problem: str | None = None  # the first thing that would fail the load
    notes: list[str] = []
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)
