"""Finds the corpus of other people's files, which lies beside the repository and is not part of it."""

import json
from pathlib import Path

import pytest

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"


def corpus_path(relative):
    """A file or folder of the corpus. Where it is absent, the calling test is skipped."""
    path = CORPUS / relative
    if not path.exists():
        pytest.skip(f"../shared/corpus/{relative} is absent")
    return path


def corpus_cases(folder, keep=lambda case: True):
    """The cases of a folder's expected.jsonl, for `parametrize`. Where it is absent, one skipped case."""
    index = CORPUS / folder / "expected.jsonl"
    if not index.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"../shared/corpus/{folder} is absent"))]
    cases = map(json.loads, index.read_text(encoding="utf-8").splitlines())
    return [pytest.param(case, id=case.get("id") or case["file"]) for case in cases if keep(case)]
