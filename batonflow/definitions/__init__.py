"""Definitions as files: a folder of diagrams and YAML, kept in git."""

from batonflow.definitions.reading import read_folder
from batonflow.definitions.writing import write_folder
from batonflow.schemas.definitions import Bundle
from batonflow.services.definitions.validation import check_offline

__all__ = ["Bundle", "check_offline", "read_folder", "write_folder"]
