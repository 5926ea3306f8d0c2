"""Run notebooks with papermill in this interpreter, and turn them into HTML with nbconvert."""

import io
import logging
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbconvert import TemplateExporter

from motiwlib.compute import COMPILING, map_threads
from motiwlib.display import RELAYED
from motiwlib.errors import MotiwError, listing
from motiwlib.report.params import Job, find_notebook, make_job, read_jobs
from motiwlib.storage import PathLike, atomic_file

TEMPLATE = Path(__file__).parent / "assets" / "report.html.j2"

log = logging.getLogger(__name__)
# papermill cannot parse annotations such as `float | None`, and would warn of parameters already checked.
logging.getLogger("papermill").setLevel(logging.ERROR)


def render_report(params: PathLike, out: PathLike = "reports", **overrides: Any) -> Path:
    """Render `params/NAME.yaml` to `out/NAME.html`, and return that path (the index page, for a sweep).

    The executed notebook, the tables and the figures go to `out/NAME/`.
    """
    return render_reports([params], out, overrides)


def render_reports(params: Iterable[PathLike], out: PathLike, overrides: Mapping[str, Any]) -> Path:
    """Render several params files in parallel, with an index page. One that fails does not stop the rest."""
    jobs = [job for file in params for job in read_jobs(file, overrides)]
    if len(jobs) == 1:
        return render_job(jobs[0], out)
    if clashes := [name for name, n in Counter(["index", *(job.name.lower() for job in jobs)]).items() if n > 1]:
        raise MotiwError(f"Two pages would both be called {listing(clashes, 1)}. Rename a params file.")

    def attempt(job: Job) -> Path | MotiwError:
        try:
            page = render_job(job, out)
        except MotiwError as error:
            return error
        log.info("Wrote %s", page)
        return page

    outcomes = list(map_threads(attempt, jobs))
    index = _write_index(jobs, outcomes, Path(out))
    if failures := [str(outcome) for outcome in outcomes if isinstance(outcome, MotiwError)]:
        raise MotiwError("\n".join(failures))
    return index


def render_notebook(notebook: str, name: str, out: PathLike, /, **parameters: Any) -> Path:
    """Render a built-in notebook to `out/name.html`, with no params file."""
    return render_job(make_job(name, find_notebook(notebook), parameters), out)


def render_job(job: Job, out: PathLike) -> Path:
    folder, page = Path(out) / job.name, Path(out) / f"{job.name}.html"
    inputs: list[PathLike] = [
        job.notebook,
        *(value for value in job.parameters.values() if isinstance(value, str) and value),
    ]
    for source in map(Path, inputs):
        if (
            len(source.name) < 255
            and source.exists()
            and folder.resolve() in (source.resolve(), source.resolve().parent)
        ):
            raise MotiwError(f"{source} is an input, and the report would write into {folder}. Choose another --out.")
    try:
        executed = papermill.execute_notebook(
            nbformat.read(job.notebook, as_version=4),
            None,
            {**job.parameters, "out": str(folder)},
            kernel_name="python3",
            language="python",
            progress_bar={"desc": job.name, "disable": not _is_watched(), "leave": False},
            stderr_file=_TERMINAL,
            request_save_on_cell_execute=False,
            kernel_manager_class=_ThisInterpreter,
        )
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if error.ename == "MotiwError" else f"{error.ename}: {error.evalue}"
        raise MotiwError(f"{job.name} failed in cell {error.cell_index + 1}: {cause}") from error
    except RuntimeError as error:
        raise MotiwError(f"{job.name} failed: {error}. It may have run out of memory.") from error
    for cell in executed.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    with atomic_file(folder / f"{job.name}.ipynb", inputs) as partial:
        nbformat.write(executed, partial)
    return _write_html(executed, f"MotIW: {job.name}", page)


def _is_watched() -> bool:
    """Reports that render side by side show no progress, since they would write over each other's bars."""
    return sys.stderr.isatty() and threading.current_thread() is threading.main_thread()


class _Terminal(io.TextIOBase):
    """Where the kernels' progress and warnings go. Each kernel that compiles says so, and once is enough."""

    announced = False

    def write(self, text: str) -> int:
        if COMPILING in text:
            text, self.announced = text.replace(f"{COMPILING}\n", "") if self.announced else text, True
        print(text, end="", file=sys.stderr, flush=True)
        return len(text)


_TERMINAL = _Terminal()


class _ThisInterpreter(AsyncKernelManager):
    """With no folders to search, Jupyter falls back on the running Python instead of a registered kernel."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{**options, "kernel_spec_manager": KernelSpecManager(kernel_dirs=[])})

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        # What a cell prints is in the notebook; the kernel's own chatter would only clutter the terminal.
        options["env"] = {**os.environ, RELAYED: "on" if _is_watched() else "off"}
        await super().start_kernel(**options, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _write_html(notebook: nbformat.NotebookNode, title: str, page: Path) -> Path:
    exporter = TemplateExporter(raw_template=TEMPLATE.read_text(encoding="utf-8"))
    html, _ = exporter.from_notebook_node(notebook, {"title": title})
    with atomic_file(page) as partial:
        partial.write_text(html, encoding="utf-8")
    return page


def _write_index(jobs: Sequence[Job], outcomes: Sequence[Path | MotiwError], out: Path) -> Path:
    entries = []
    for job, outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Path):
            headline = re.search(r'<p class="headline">(.*?)</p>', outcome.read_text(encoding="utf-8"))
            title, text = (f'<a href="{quote(outcome.name)}">{escape(job.name)}</a>', headline[1] if headline else "")
        else:
            title, text = escape(job.name), escape(str(outcome))
        entries.append(f"<h3>{title}</h3><p>{text}</p>")
    body = nbformat.v4.new_output("display_data", {"text/html": "".join(entries)})
    cells = [nbformat.v4.new_markdown_cell("# MotIW reports"), nbformat.v4.new_code_cell(outputs=[body])]
    return _write_html(nbformat.v4.new_notebook(cells=cells), "MotIW reports", out / "index.html")
