"""How results show themselves in JupyterLab."""

from html import escape

import pandas as pd


def summary_html(summary: str, table: pd.DataFrame) -> str:
    """A summary's lines, the first in bold, above the head of a table."""
    headline, *lines = map(escape, summary.splitlines())
    text = "<br>".join([f"<b>{headline}</b>", *lines])
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{table.head(10).to_html(index=False)}</div>'
