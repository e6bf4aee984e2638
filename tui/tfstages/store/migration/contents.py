"""Converts single records of earlier formats."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from tfstages.records import journal
from tfstages.records.facts import FACTS

_DETAILS = b'{"type":"review_detailed"'


def with_whole_reviews(content: bytes) -> bytes:
    """Returns a journal in which each review is one event. Format 1 opened a long one as an outline."""
    if _DETAILS not in content:
        return content
    found = filter(None, (journal.record_in(line) for line in content.splitlines() if line.startswith(_DETAILS)))
    whole = {record["review"]["id"]: record["review"] for record in found}

    def folded(record: dict[str, Any]) -> dict[str, Any] | None:
        if record.get("type") == "review_opened" and record["review"]["id"] in whole:
            return record | {"review": whole[record["review"]["id"]]}
        return None if record.get("type") == "review_detailed" else record

    return journal.rewritten(content, folded)


def as_one_document(documents: Mapping[str, bytes]) -> dict[str, bytes]:
    """Returns a deployment's facts as one document, by its name. Format 2 had one for each."""
    if FACTS in documents or not documents:
        return {name: content for name, content in documents.items() if name == FACTS}
    whole = {name: content for name, content in documents.items() if _is_json(content)}
    return {FACTS: msgspec.json.encode({name.removesuffix(".json"): Raw(content) for name, content in whole.items()})}


def _is_json(content: bytes) -> bool:
    try:
        msgspec.json.decode(content, type=Raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True
