"""How results name their data without an absolute path, since they are sent on with the report."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from motiwlib.storage import atomic, seen_from


def stored_location(folder: Path, data: Path) -> str:
    """The way from the results to the data.

    One that leads through the root, or a folder such as /home, would spell out the whole path. That stays in this
    user's cache instead.
    """
    if data.parts[:3] == folder.parts[:3] or data.parent == folder.parent:
        return seen_from(folder, data)
    above = os.fsencode(data.parent)
    key = f"elsewhere-{hashlib.sha256(above).hexdigest()[:24]}"
    # Without it, the report only lacks the images behind its tracks.
    with suppress(OSError), atomic(_remembered(key)) as partial:
        partial.write_bytes(above)
    return f"{key}/{data.name}"


def data_location(folder: Path, stored: str) -> Path:
    """Where the data was. It need not be there now."""
    key, _, name = stored.partition("/")
    if key.startswith("elsewhere-") and _remembered(key).is_file():
        return Path(os.fsdecode(_remembered(key).read_bytes()), name)
    return (folder / stored).resolve()


def _remembered(key: str) -> Path:
    return platformdirs.user_cache_path("motiw") / key
