"""Tells a model card that is as zoograft wrote it from a README.md that the user has written or changed."""

import hashlib
from pathlib import Path


def sealed(text: str) -> str:
    return f"{text}\n<!-- zoograft {hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"


def is_untouched(card: Path) -> bool:
    text = card.read_text("utf-8", "replace")
    return text == sealed(text.rpartition("\n<!-- zoograft ")[0])
