"""What a report owns: its page, and a folder with the executed notebook and all that the notebook saved."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.storage import Output, PathLike
from motiwlib.storage.partials import remove_empty

PAGE_ENDINGS = (".csv", ".xlsx", ".svg")
# The folders that the built-in notebooks may fill, with their owners.
_PARTS = {"lineage": "tracks", "simulated": "simulation", "screen": "screen"}


def check_report(out: Path, name: str, inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before a notebook runs, if a file of the user's is in the report's way."""
    folder, inputs = out / name, list(inputs)
    Output(out, f"report {name}", inputs).check([f"{name}.html", f"{name}/{name}.ipynb"])
    for part in (Output(folder, "page", inputs), Output(folder / "lineage", _PARTS["lineage"], inputs)):
        part.check(part.listed())
    # What a notebook will call its tables and figures is not known until it has run.
    if not Output(folder, "page").listed() and any(file.suffix in PAGE_ENDINGS for file in folder.glob("*")):
        raise MotiwError(f"{folder} holds your own tables or figures. Rename it, or choose another --out.")


@contextmanager
def report_folder(out: Path, name: str, inputs: Iterable[PathLike]) -> Iterator[Path]:
    """Yield a temporary folder for the page and the notebook. What the block does not save again is removed."""
    folder, inputs = out / name, list(inputs)
    check_report(out, name, inputs)
    report, page = Output(out, f"report {name}", inputs), Output(folder, "page", inputs)
    parts = [Output(folder / part, owner) for part, owner in _PARTS.items()]
    unread = [part for part in parts if not any(_is_within(source, part.folder) for source in inputs)]
    before = {output: output.modified() for output in (page, *unread)}
    try:
        with report.replacing([]) as partial:
            yield partial
    except BaseException:
        if page.modified() != before[page]:
            # Neither the old report nor the new one is whole.
            report.discard()
            page.discard()
        raise
    page.discard(name for name, time in page.modified().items() if before[page].get(name) == time)
    for part in unread:
        if before[part] and part.modified() == before[part]:
            _discard(part)


def _is_within(source: PathLike, folder: Path) -> bool:
    return Path(source).resolve().is_relative_to(folder.resolve())


def _discard(part: Output) -> None:
    from motiwlib.screen.folder import OWNER, discard_screen

    if part.owner == OWNER:
        discard_screen(part.folder)
    else:
        part.discard()
    remove_empty([part.folder])
