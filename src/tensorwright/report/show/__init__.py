"""The report of `show`."""

from typing import Any

from tensorwright.inspection import Summary
from tensorwright.report import words
from tensorwright.report.page import Page


def page(summary: Summary) -> Page:
    page = Page()
    page.table([], [[t.name, words.shape(t.shape), t.element.name, t.role] for t in summary.tensors], "<<<<")
    return page


def data(summary: Summary) -> dict[str, Any]:
    tensors = [{"name": t.name, "shape": t.shape, "dtype": t.element.name, "role": t.role} for t in summary.tensors]
    return {"format": summary.format, "tensors": tensors}
