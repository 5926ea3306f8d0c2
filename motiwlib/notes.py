"""Notes say what was dropped, repaired or assumed. They travel with the data, in two severities."""

from collections.abc import Iterable, Mapping
from typing import Any


class Doubt(str):
    """A note that could change the answer, and so is shown beside it. Any other note is a plain string."""

    __slots__ = ()


def doubts(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if isinstance(note, Doubt)]


def reworded(note: str, text: str) -> str:
    """New text with the severity of `note`."""
    return Doubt(text) if isinstance(note, Doubt) else text


def notes_to_json(notes: Iterable[str]) -> dict[str, list[str]]:
    notes = list(notes)
    return {"notes": [str(note) for note in notes], "doubts": [str(note) for note in doubts(notes)]}


def notes_from_json(stored: Mapping[str, Any]) -> tuple[str, ...]:
    serious = set(stored.get("doubts", ()))
    return tuple(Doubt(note) if note in serious else note for note in stored.get("notes", ()))
