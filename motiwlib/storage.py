"""Atomic writes, and the versioned containers that stored objects share."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from motiwlib.errors import MotiwError

PathLike = str | os.PathLike[str]
TableFormat = Literal["csv", "parquet"]


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike | None]) -> None:
    """Stop if an output is one of the inputs, under any name."""
    existing = [Path(output) for output in outputs if Path(output).exists()]
    for source in inputs if existing else ():
        if source is not None and Path(source).exists() and any(out.samefile(source) for out in existing):
            raise MotiwError(f"{source} is an input and would be overwritten. Choose another output path.")


def _partial_name(path: Path) -> str:
    # The ending is kept because writers choose the format by it.
    return f".partial-{uuid.uuid4().hex[:12]}-{path.name[-80:]}"


@contextmanager
def atomic_file(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block succeeds."""
    path = Path(path)
    refuse_overwrite([path], inputs)
    if path.is_dir():
        raise MotiwError(f"{path} is a folder, but the output is a file. Add a file name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(_partial_name(path))
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary folder whose files move into `path` only if the block succeeds.

    Other files already in `path` stay.
    """
    path = Path(path).absolute()
    if path.exists() and not path.is_dir():
        raise MotiwError(f"{path} is a file, but the output is a folder. Choose another output path.")
    partial = (path if path.exists() else path.parent) / _partial_name(path)
    partial.mkdir(parents=True)
    try:
        yield partial
        with suppress(OSError):  # Someone else has just made the folder, so the files move one by one.
            if not path.exists():
                partial.rename(path)
                return
        # The stamp goes first, so that a folder left half done is still known as ours to write again.
        files = sorted((file for file in partial.rglob("*") if file.is_file()), key=lambda f: f.name != "meta.json")
        moves = {file: path / file.relative_to(partial) for file in files}
        refuse_overwrite(moves.values(), inputs)
        for file, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def save_json(path: PathLike, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Store plain data, stamped with what it is and its format version."""
    with atomic_file(path) as partial:
        stamped = {"format": f"motiw-{kind}", "version": version, **content}
        partial.write_text(json.dumps(stamped, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def load_json(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """Read what `save_json` stored, in this format version or an earlier one."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise MotiwError(f"{path} cannot be read as MotIW {kind} ({error}). Check the path.") from error
    if not isinstance(content, dict) or content.get("format") != f"motiw-{kind}":
        raise MotiwError(f"{path} does not hold MotIW {kind}. Check the path.")
    if content.get("version") not in range(1, version + 1):
        raise MotiwError(
            f"{path} has format version {content.get('version')}, and this MotIW reads up to {version}. Upgrade MotIW."
        )
    return content


def stored_kind(folder: PathLike) -> str | None:
    """What a folder written by `save_tables` holds, such as "tracks"; None for any other path."""
    try:
        stamp = json.loads((Path(folder) / "meta.json").read_bytes())["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return stamp.removeprefix("motiw-") if str(stamp).startswith("motiw-") else None


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write UTF-8 with text in quotes and numbers at full precision."""
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), str(path))


def save_tables(
    path: PathLike,
    kind: str,
    version: int,
    tables: Mapping[str, pd.DataFrame],
    meta: Mapping[str, Any],
    table_format: TableFormat = "csv",
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Store named tables and a `meta.json` that records their column types, so that `007` stays text."""
    names = [f"{name}.{table_format}" for name in tables]
    foreign = [name for name in [*names, "meta.json"] if (Path(path) / name).exists()]
    if foreign and stored_kind(path) != kind:
        raise MotiwError(
            f"{Path(path) / foreign[0]} is not part of a MotIW {kind} folder and would be overwritten. "
            "Choose another output folder."
        )
    earlier = load_json(Path(path) / "meta.json", kind, version)["tables"] if foreign else {}
    with atomic_folder(path, inputs) as partial:
        contents = {}
        for (name, table), file in zip(tables.items(), names, strict=True):
            if table_format == "csv":
                write_csv(table, partial / file)
            else:
                table.to_parquet(partial / file, index=False)
            contents[name] = {"file": file, "columns": {c: str(t) for c, t in table.dtypes.items()}}
        save_json(partial / "meta.json", kind, version, {**meta, "tables": contents})
    for outdated in {Path(entry["file"]).name for entry in earlier.values()} - set(names):
        (Path(path) / outdated).unlink(missing_ok=True)


def load_tables(path: PathLike, kind: str, version: int) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Read what `save_tables` stored: the tables and the metadata."""
    meta = load_json(Path(path) / "meta.json", kind, version)
    tables = {}
    for name, entry in meta["tables"].items():
        file = Path(path) / Path(entry["file"]).name
        try:
            tables[name] = _load_table(file, entry["columns"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise MotiwError(f"{file} is missing or damaged ({error}). Restore it or write it again.") from error
    return tables, meta


def _load_table(file: Path, dtypes: Mapping[str, str]) -> pd.DataFrame:
    if file.suffix == ".parquet":
        with pyarrow.parquet.ParquetFile(file) as stored:
            return stored.read(use_threads=False).to_pandas(use_threads=False)
    text = {name: pa.string() for name, dtype in dtypes.items() if dtype in ("str", "object", "category")}
    options = pyarrow.csv.ConvertOptions(
        column_types=text, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
    table = pyarrow.csv.read_csv(str(file), parse_options=parse, convert_options=options).to_pandas()
    return table.astype({name: dtype for name, dtype in dtypes.items() if dtype != "object"})
