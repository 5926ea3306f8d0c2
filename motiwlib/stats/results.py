"""The result tables: wells, conditions, genes, effects and plates."""

from typing import Any

import numpy as np
import pandas as pd

from motiwlib.arrays import Floats, Integers
from motiwlib.motility.names import FEATURES, change_in_words
from motiwlib.stats.design import Design
from motiwlib.stats.evidence import TYPICAL_WELL_VARIANCE, Evidence
from motiwlib.stats.flags import in_words, position_flags, size_flags
from motiwlib.stats.plates import WELL_KEYS
from motiwlib.stats.summaries import WellSummaries
from motiwlib.stats.verdict import Verdict

Columns = dict[str, Any]


def result_tables(
    summaries: WellSummaries, design: Design, single: Evidence, verdict: Verdict, fdr: float, unused: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """`unused` are the wells that had no part in the tests, with the reason in `left_out`."""
    keys = summaries.wells[[key for key in WELL_KEYS if key in summaries.wells]]
    groups = keys.iloc[design.first_well[1:], 2:].reset_index(drop=True)
    names, n_tested = pd.array(summaries.features, "str"), len(summaries.tested)
    group_flags, well_flags = size_flags(summaries, design)
    group_flags |= position_flags(design, single.z) | {"positive control": ~design.is_test}

    well_effect = single.well_effect
    top = np.nan_to_num(np.abs(well_effect[:, :n_tested])).argmax(1)
    wells = _calls(
        keys, design.n_tracks, verdict.well_p, verdict.well_q, fdr, names[top], _pick(well_effect, top), well_flags
    )
    wells = pd.DataFrame(wells | {"track_length": np.exp(summaries.log_length)})

    plain = _plain_effects(summaries, design)
    by_spread = np.abs(np.log(plain["spread_ratio"][:, :n_tested])).argmax(1)
    top = np.where(verdict.spread_only, by_spread, np.abs(single.effect[:, :n_tested]).argmax(1))
    effect, margin = _pick(single.effect, top), single.margin()
    wider = _pick(plain["spread_ratio"], top) > 1
    conditions = _calls(
        groups,
        (design.by_group @ design.n_tracks)[1:],
        verdict.group_p[1:],
        verdict.group_q[1:],
        fdr,
        names[top[1:]],
        effect[1:],
        {name: raised[1:] for name, raised in group_flags.items()},
    )
    told = top
    # Where a familiar measure has changed nearly as much as the top feature, it is the plainer way to say it.
    for plain_name in (name for name in reversed(FEATURES[:3]) if name in summaries.features):
        column = summaries.features.index(plain_name)
        told = np.where(
            np.abs(single.effect[:, column]) > np.fmax(margin[:, column], 0.6 * np.abs(effect)), column, told
        )
    words = np.array([[change_in_words(name, sign) for sign in (-1, 1)] for name in summaries.features], object)
    change = words[told, (_pick(single.effect, told) > 0) * 1]
    change = np.where(verdict.spread_only, np.where(wider, "more variable", "less variable"), change)
    conditions |= {
        "change": np.where(conditions["hit"], change[1:], ""),
        "n_wells": design.n_wells[1:],
        "n_plates": design.plates_of_group[1:],
    }
    if "mean_speed" in summaries.features:
        conditions["speed_ratio"] = _ratio(plain["mean"], plain["control_mean"])[
            1:, summaries.features.index("mean_speed")
        ]

    per_feature = {"effect": single.effect, "low": single.effect - margin, "high": single.effect + margin, **plain}
    group, feature = np.divmod(np.arange(len(groups) * len(names)), len(names))
    effects = {key: groups[key].array.take(group) for key in design.keys} | {"feature": names[feature]}
    effects |= {name: values[1:].ravel() for name, values in per_feature.items()}

    wells, conditions = _with_unused(wells, pd.DataFrame(conditions), unused, design.keys)
    conditions = conditions.sort_values(["hit", "p"], ascending=[False, True], kind="stable", ignore_index=True)
    profiles = {key: keys[key] for key in keys} | dict(zip(summaries.features, summaries.raw_mean.T, strict=True))
    return {
        "conditions": conditions,
        "wells": wells,
        "genes": _genes(conditions),
        "effects": pd.DataFrame(effects),
        "plates": _plates(wells, fdr),
        "well_means": pd.DataFrame(profiles),
    }


def _pick(values: Floats, column: Integers) -> Floats:
    return values[np.arange(len(values)), column]


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.nan)


def _calls(keys: pd.DataFrame, n_tracks: Any, p: Any, q: Any, fdr: float, top: Any, effect: Any, flags: Any) -> Columns:
    """The columns that every result table starts with."""
    calls = {"n_tracks": n_tracks.astype(int), "p": p, "q": q, "hit": q <= fdr, "top_feature": top, "effect": effect}
    return {key: keys[key] for key in keys} | calls | {"flags": in_words(flags)}


def _plain_effects(summaries: WellSummaries, design: Design) -> dict[str, Floats]:
    """Each group's mean in the feature's own unit beside its own plates' controls, and its relative spread."""
    variance = TYPICAL_WELL_VARIANCE + 1 / design.n_tracks[:, None]
    values, weight = np.hstack([summaries.raw_mean, summaries.spread]), 1 / variance
    control_weight = weight * design.is_control[:, None]
    of_plates = (design.by_plate @ (control_weight * values)) / (design.by_plate @ control_weight)
    (mean, spread), (control_mean, control_spread) = (
        np.hsplit(design.by_group @ (weight * each) / (design.by_group @ weight), 2)
        for each in (values, of_plates[design.plate])
    )
    return {"mean": mean, "control_mean": control_mean, "spread_ratio": (spread + 1e-9) / (control_spread + 1e-9)}


def _with_unused(
    wells: pd.DataFrame, conditions: pd.DataFrame, unused: pd.DataFrame, keys: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keep a row for every well and condition, so that none goes missing unseen."""
    if unused.empty:
        return wells, conditions
    unused = unused.assign(flags=unused["left_out"], hit=False).filter(wells.columns)
    lost = unused[unused["role"].isin(["test", "positive"])]
    affected = pd.MultiIndex.from_frame(conditions[keys]).isin(pd.MultiIndex.from_frame(lost[keys]))
    flags = conditions["flags"].mask(affected, (conditions["flags"] + "; wells left out").str.lstrip("; "))
    untested = lost.drop(columns=["plate", "well"]).assign(change="", n_wells=0, n_plates=0, n_tracks=0)
    conditions = pd.concat([conditions.assign(flags=flags), untested]).drop_duplicates([*keys, "role"])
    return pd.concat([wells, unused]).sort_values(["plate", "well"], ignore_index=True), conditions


def _genes(conditions: pd.DataFrame) -> pd.DataFrame:
    """A gene is a hit when one of its siRNAs is. Its p is Simes' over them, and the rest is its best siRNA's."""
    if "gene" not in conditions:
        return pd.DataFrame()
    sirnas = conditions[(conditions["role"] == "test") & conditions["gene"].notna()].sort_values("p", kind="stable")
    by_gene = sirnas.groupby("gene", sort=False)
    simes = sirnas["p"] * by_gene["p"].transform("count") / (by_gene.cumcount() + 1)
    genes = sirnas.drop_duplicates("gene").set_index("gene")
    genes = genes.assign(
        n_tracks=by_gene["n_tracks"].sum(),
        p=simes.groupby(sirnas["gene"]).min(),
        n_sirnas=by_gene["condition"].nunique(),
        n_hit_sirnas=sirnas[sirnas["hit"]].groupby("gene")["condition"].nunique().reindex(genes.index, fill_value=0),
    )
    one_of_several = genes["hit"] & (genes["n_hit_sirnas"] == 1) & (genes["n_sirnas"] > 1)
    genes["flags"] = genes["flags"].mask(one_of_several, (genes["flags"] + "; one siRNA only").str.lstrip("; "))
    columns = ["n_tracks", "p", "q", "hit", "top_feature", "effect", "flags", "change", "n_sirnas", "n_hit_sirnas"]
    return genes[columns].reset_index()


def _plates(wells: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """A positive control well is recovered when it differs from its plate's negative controls by itself."""
    role, used = wells["role"].to_numpy(str), wells["track_length"].notna().to_numpy()
    plate, names = wells["plate"].factorize(use_na_sentinel=False)
    counts = {
        "n_wells": used,
        "n_left_out": ~used,
        "n_tracks": wells["n_tracks"].to_numpy() * used,
        "n_controls": used & (role == "negative"),
        "n_hit_wells": wells["hit"].to_numpy(),
    }
    if (role == "positive").any():
        recovered = (role == "positive") & (wells["p"].to_numpy() <= fdr)
        counts |= {"n_positives": role == "positive", "n_recovered": recovered}
    return pd.DataFrame({"plate": names} | {name: np.bincount(plate, of).astype(int) for name, of in counts.items()})
