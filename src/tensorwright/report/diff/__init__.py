"""The report of `diff`."""

from typing import Any

from tensorwright.comparison.results import Diff
from tensorwright.report.page import Page


def page(result: Diff) -> Page:
    from tensorwright.report.diff import sentences, tables

    out = Page()
    out.say(*sentences.verdict(result))
    for sentence in sentences.remarks(result):
        out.say(sentence)
    out.say(sentences.files(result), "dim")
    for section in (tables.adapter, tables.tensors, tables.layers, tables.graph):
        section(out, result)
    if notes := [*sentences.pairings(result), *result.notes]:
        out.gap()
        for note in notes:
            out.say(note, "dim")
    return out


def data(result: Diff) -> dict[str, Any]:
    return {
        "files": [str(path) for path in result.files],
        "same": result.same,
        "tensors": [
            {
                "name": row.name,
                "verdict": row.verdict,
                "at": row.at,
                "relation": row.relation,
                "steps": [
                    {"changed": changed, "l2": l2, "max_abs": max_abs, "relative": relative}
                    for changed, l2, max_abs, relative in row.steps
                ],
                "detail": row.detail,
                "symptom": row.symptom,
                "role": row.role,
                "paired_by": row.paired_by,
                "names": row.names,
                "shapes": row.shapes,
                "dtypes": row.dtypes,
                "nans": row.nans,
                "infinities": row.infinities,
            }
            for row in result.tensors
        ],
        "layers": [trend._asdict() for trend in result.layers],
        "graph": [change._asdict() for change in result.graph],
        "conflicts": result.conflicts,
        "adapter": [check._asdict() for check in result.adapter],
        "failures": [row.name for row in result.failures],
        "notes": result.notes,
    }
