"""Work in progress, kept under a hidden name until it is whole."""

import os
import platform
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PREFIX = ".partial-"
_THIS_MACHINE = f"{PREFIX}{zlib.crc32(platform.node().encode()):08x}"


def partial_name() -> str:
    """It says who is writing, so that what a killed process left can be told from work in progress."""
    return f"{_THIS_MACHINE}-{os.getpid()}-{uuid.uuid4().hex[:6]}"


def is_partial(path: Path) -> bool:
    return any(part.startswith(PREFIX) for part in path.parts)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def clear_abandoned(folder: Path) -> None:
    """Remove what this machine's dead processes left half written."""
    for partial in folder.glob(f"{_THIS_MACHINE}-*-*"):
        if not psutil.pid_exists(int(partial.name.split("-")[2])):
            remove(partial)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path whose file or folder becomes `path` only if the block succeeds.

    It asks nobody's leave, so it is for caches and for names known to be free. Outputs go through `Output`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name() + path.suffix)
    try:
        yield partial
        # Two workers may fill one entry of a cache, and either result will do.
        if not (partial.is_dir() and path.is_dir()):
            partial.replace(path)
    finally:
        remove(partial)
