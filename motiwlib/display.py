"""How results and progress show themselves, in JupyterLab and in the terminal."""

import os
from html import escape

import pandas as pd
import tqdm.auto

# Set in the kernel that renders a report, to "on" if the terminal that it is relayed to shows progress.
RELAYED = "MOTIW_RELAYED_PROGRESS"


def progress(total: int, what: str) -> tqdm.tqdm:
    """A bar with the time left, for work that takes over two seconds while someone is watching."""
    relayed = os.environ.get(RELAYED)
    bar, hidden = (tqdm.auto.tqdm, None) if relayed is None else (tqdm.tqdm, relayed != "on")
    return bar(total=total, desc=what, unit="", delay=2, mininterval=0.5, disable=hidden, leave=False, smoothing=0.05)


def summary_html(summary: str, table: pd.DataFrame) -> str:
    """A summary's lines, the first in bold, above the head of a table."""
    headline, *lines = map(escape, summary.splitlines())
    text = "<br>".join([f"<b>{headline}</b>", *lines])
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{table.head(10).to_html(index=False)}</div>'
