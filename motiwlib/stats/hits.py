"""Which conditions changed how cells move?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from motiwlib.arrays import Integers
from motiwlib.compute import one_blas_thread
from motiwlib.display import summary_html
from motiwlib.errors import MotiwError, listing, suggestion
from motiwlib.motility.names import axis_label
from motiwlib.stats.design import Design
from motiwlib.stats.paper import judge_as_paper
from motiwlib.stats.plates import condition_labels, sort_into_wells
from motiwlib.stats.positions import keeps_position
from motiwlib.stats.replicates import feature_evidence, judge_replicates
from motiwlib.stats.results import result_tables
from motiwlib.stats.summaries import WellSummaries
from motiwlib.storage import PathLike, load_tables, save_tables

FORMAT_VERSION = 1
METHODS = ("default", "paper")


@dataclass(frozen=True, eq=False, repr=False)
class Hits:
    """The result tables, and what a reader must know about them. docs/hits.md lists the columns.

    `genes` is empty without a gene column. `statistics` holds the paper's S, for that method only.
    `smallest_p` is the least that this design can give a condition.
    """

    conditions: pd.DataFrame
    wells: pd.DataFrame
    genes: pd.DataFrame
    effects: pd.DataFrame
    plates: pd.DataFrame
    well_means: pd.DataFrame
    statistics: pd.DataFrame
    method: str
    fdr: float
    features: list[str]
    smallest_p: float
    notes: list[str]

    @property
    def controls(self) -> list[str]:
        """Their names, with the dose where other doses of the same condition were tested."""
        wells = self.wells[self.wells["role"] == "negative"].dropna(subset="condition")
        also_tested = wells["condition"].isin(self.conditions["condition"])
        return list(wells["condition"].mask(also_tested, condition_labels(wells)).unique())

    def labels(self, table: pd.DataFrame) -> pd.Series:
        """Each row's condition, with its dose where it has one."""
        return condition_labels(table)

    def strongest(self, most: int, focus: Sequence[str] = ()) -> pd.DataFrame:
        """The conditions named in `focus`; or else the top hits; or else, with no hits, the smallest p."""
        tested = self.conditions[self.conditions["p"].notna()]
        for name in set(focus) - set(tested["condition"]):
            raise MotiwError(f"No condition {name!r} was tested. {suggestion(name, tested['condition'])}")
        if focus:
            return tested[tested["condition"].isin(focus)].head(most)
        return tested[tested["hit"]].head(most) if tested["hit"].any() else tested.head(min(most, 3))

    def rows_of(self, table: pd.DataFrame, condition: pd.Series) -> pd.DataFrame:
        """The rows of any of these tables that belong to one row of `conditions`."""
        rows = table[table["condition"] == condition["condition"]]
        return rows[rows["dose"].fillna("") == condition.fillna("")["dose"]] if "dose" in rows else rows

    def well_rows(self, cells: pd.DataFrame) -> Integers:
        """For each cell of the table that the hits were called on, its row in `wells`."""
        keys = cells.filter(["plate", "well", "movie_id", "condition", "dose", "role"])
        wells, well = sort_into_wells(keys, [])
        rows = _places(self.wells).get_indexer(_places(wells))
        if (rows < 0).any():
            raise MotiwError(
                f"Well {listing(wells['well'][rows < 0], 1)} is not in these results. Call hits on this table."
            )
        return rows[well]

    def answer(self) -> str:
        """The result in words: a headline, then a line for each of the strongest hits."""
        tested = self.conditions[self.conditions["q"].notna()]
        hits, versus = tested[tested["hit"]], listing(self.controls, 3) or "the controls"
        rate = f"at a false discovery rate of {100 * self.fdr:g}%"
        if self.smallest_p > self.fdr:
            return f"No hit is possible with this design, whatever the cells do.\n{self.reach()}"
        if len(tested) == 1:
            verb = "does not differ" if hits.empty else "differs"
            lines = [f"{listing(self.labels(tested))} {verb} from {versus}, {rate}."]
        else:
            verb = "differ" if len(hits) > 1 else "differs"
            lines = [f"{len(hits) or 'None'} of {len(tested):,} conditions {verb} from {versus}, {rate}."]
        for label, hit in zip(self.labels(hits.head(5)), hits.head(5).to_dict("records"), strict=True):
            speed = f" (mean speed {hit['speed_ratio'] - 1:+z.0%})" if pd.notna(hit.get("speed_ratio")) else ""
            flags = f" Flagged: {hit['flags']}." if hit["flags"] else ""
            size = f"Largest effect: {axis_label(hit['top_feature'])}, {hit['effect']:+.2f} SD"
            lines.append(f"{label}: {hit['change']}{speed}, q = {hit['q']:.2g}. {size}.{flags}")
        if len(hits) > 5:
            lines.append(f"The table of conditions has {len(hits) - 5:,} more.")
        if len(self.genes) and len(hits):
            both = (self.genes["n_hit_sirnas"] > 1).sum()
            lines.append(
                f"{self.genes['hit'].sum():,} of {len(self.genes):,} genes are hits, {both:,} with more than one siRNA."
            )
        return "\n".join(lines)

    def reach(self) -> str:
        """What the design can and cannot show."""
        family = (self.wells if self.method == "paper" else self.conditions)["q"].count()
        smallest = "below 1e-12" if self.smallest_p < 1e-12 else f"about {self.smallest_p:.2g}"
        text = f"The smallest p this design can reach is {smallest}."
        needed = int(np.ceil(self.smallest_p * family / self.fdr))
        if self.smallest_p > self.fdr:
            return f"{text} Add control wells or replicates."
        unit = "wells" if self.method == "paper" else "conditions"
        return f"{text} Nothing is called unless at least {needed:,} {unit} are hits." if needed > 1 else text

    def summary(self) -> str:
        lines = [*self.answer().splitlines(), self.reach(), f"Features tested: {', '.join(self.features)}."]
        return "\n".join(dict.fromkeys([*lines, *self.notes]))

    def save(self, path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> None:
        """Write each table as CSV into a folder, with `meta.json`."""
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        tables = {name: table for name, table in parts.items() if isinstance(table, pd.DataFrame)}
        meta = {name: value for name, value in parts.items() if name not in tables}
        tables = {name: table for name, table in tables.items() if len(table.columns)}
        save_tables(path, "results", FORMAT_VERSION, tables, meta, inputs=inputs)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        tables, meta = load_tables(path, "results", FORMAT_VERSION)
        stored: dict[str, Any] = {"genes": pd.DataFrame(), "statistics": pd.DataFrame(), **meta, **tables}
        return cls(**{part.name: stored[part.name] for part in fields(cls)})

    def _repr_html_(self) -> str:
        return summary_html(self.summary(), self.conditions)

    def __repr__(self) -> str:
        return self.summary()


@one_blas_thread()
def judge_wells(summaries: WellSummaries, method: str, fdr: float, expected: pd.DataFrame | None = None) -> Hits:
    """The second half of `call_hits`. Wells that were `expected` but have no cell are listed in the results too."""
    design = Design(summaries.wells)
    single, statistics = feature_evidence(summaries, design), pd.DataFrame()
    if method == "paper":
        verdict = judge_as_paper(summaries.fisher, summaries.null_fisher, design)
        samples = [summaries.null_fisher, summaries.fisher[~design.is_control]]
        is_null = np.repeat([True, False], [len(sample) for sample in samples])
        statistics = pd.DataFrame({"null": is_null, "S": np.concatenate(samples)})
    else:
        verdict = judge_replicates(summaries, design, single, fdr)
    unused = summaries.left_out if expected is None else _with_absent(summaries, expected)
    tables = result_tables(summaries, design, single, verdict, fdr, unused)
    notes = [*summaries.notes, *_notes(tables, design, unused, method)]
    details: dict[str, Any] = {"method": method, "fdr": fdr, "features": summaries.tested, "notes": notes}
    return Hits(**tables, statistics=statistics, smallest_p=verdict.smallest_p, **details)


def check_settings(method: str, fdr: float) -> None:
    if method not in METHODS:
        raise MotiwError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    if not 0 < fdr < 1:
        raise MotiwError(f"The false discovery rate is {fdr}. Give a share between 0 and 1, such as 0.05.")


def _places(wells: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(wells[["plate", "well"]])


def _with_absent(summaries: WellSummaries, layout: pd.DataFrame) -> pd.DataFrame:
    controls = summaries.controls
    expected = sort_into_wells(layout, controls)[0]
    absent = expected[~_places(expected).isin(_places(pd.concat([summaries.wells, summaries.left_out])))]
    struck = layout[layout["excluded"].notna()] if "excluded" in layout else layout[:0]
    excluded = _places(absent).isin(_places(sort_into_wells(struck, controls)[0])) if len(struck) else False
    reason = np.select([absent["role"] == "empty", excluded], ["empty well", "excluded"], "no tracks")
    return pd.concat([summaries.left_out, absent.assign(n_tracks=0, left_out=reason)], ignore_index=True)


def _notes(tables: dict[str, pd.DataFrame], design: Design, unused: pd.DataFrame, method: str) -> list[str]:
    notes = []
    conditions, plates = tables["conditions"], tables["plates"]
    if method == "paper":
        notes.append(
            "This is a reproduction of the paper's procedure. It does not hold its false discovery rate when "
            "wells vary or differ in cell count, and it does not adjust for track length."
        )
        if (few := plates["n_controls"].between(1, 2)).any():
            notes.append(f"Plate {listing(plates['plate'][few])} has under 3 controls, so its wells were not tested.")
    if len(unused):
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in unused["left_out"].value_counts().items())
        notes.append(f"Wells left out: {reasons}.")
    if "n_positives" in plates:
        failed = plates["plate"][plates["n_recovered"] < plates["n_positives"] / 2]
        weak = f" Fewer than half were on plate {listing(failed)}." if len(failed) else ""
        notes.append(
            f"{plates['n_recovered'].sum():,} of {plates['n_positives'].sum():,} "
            f"positive control wells were recovered.{weak}"
        )
    if (conditions["hit"] & (conditions["n_wells"] == 1)).any():
        notes.append("A hit from a single well cannot be told from a faulty well. Repeat it.")
    if conditions["flags"].str.contains("(own ", regex=False).any():
        notes.append("Some conditions have a row or column to themselves, so its position could be the cause.")
    repeats = keeps_position(design)[design.is_test].all() and design.grid is not None
    if repeats and design.is_test.sum() >= 48 and conditions["hit"].mean() > 0.5:
        notes.append(
            "Most conditions are hits. That suits a follow-up screen; in a primary screen it means that the "
            "controls, or their positions, are unlike the other wells."
        )
    return notes
