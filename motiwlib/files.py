"""What every reader needs to know about paths, and to say about a file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from motiwlib.errors import MotiwError


def file_stem(path: Path) -> str:
    """The name without its ending, nor that of its compression."""
    if path.suffix.lower() in (".gz", ".xz", ".bz2"):
        return Path(path.stem).stem
    return path.stem or path.absolute().stem


def is_hidden(name: str) -> bool:
    """Dot files, Office's lock files and the folders that archivers leave."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def natural(path: Path) -> list[list[str]]:
    """A sort key that puts `m2` before `M10`."""
    parts = (re.split("([0-9]+)", part.casefold()) for part in path.parts)
    return [[text.zfill(20) if text.isdecimal() else text for text in part] for part in parts]


def damaged(path: object, cause: object) -> MotiwError:
    return MotiwError(f"{path} is cut short or damaged ({cause}). Copy or export it again.")


@contextmanager
def in_file(source: object) -> Iterator[None]:
    """Put the file's name before the message of any error that lacks it."""
    try:
        yield
    except MotiwError as error:
        if str(getattr(source, "path", source)) in str(error):
            raise
        raise type(error)(f"{source}: {error}") from error


@contextmanager
def decoding(path: object) -> Iterator[None]:
    """Name the file in whatever a library raises: on damaged input that can be any kind of exception."""
    try:
        yield
    except (MotiwError, PermissionError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise MotiwError(f"{error.filename or path} is missing. Restore it, or check the path.") from error
    except Exception as error:
        raise damaged(path, str(error).strip().partition("\n")[0][:200] or type(error).__name__) from error
