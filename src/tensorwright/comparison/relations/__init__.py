"""One rule that accounts for all of a difference. Wrong guesses fall on a sample; the whole tensor confirms."""

from math import isclose, sqrt

from tensorwright.comparison.figures import Change, Contents
from tensorwright.comparison.measuring import measure
from tensorwright.comparison.relations import arithmetic
from tensorwright.comparison.results import Relation
from tensorwright.core.tensor import Tensor


def explain(
    a: Tensor, b: Tensor, before: Contents, after: Contents, change: Change | None, framework: str | None
) -> Relation | None:
    """How `b` comes from `a`. `change` is None where their shapes differ; `framework` is `a`'s."""
    if a.size != b.size or not a.size or {a.element.kind, b.element.kind} & {"string", "complex"}:
        return None
    if change and a.element is not b.element and (found := arithmetic.cast(a, b)):
        return found
    if isclose(before.norm, after.norm, rel_tol=1e-5) and _may_be_moved(a, b, before, after, change):
        from tensorwright.comparison.relations import orderings

        if found := orderings.transposed(a, b) or (orderings.reordered(a, b, framework) if change else None):
            return found
    return arithmetic.explain(a, b, change) if change else None


def _may_be_moved(a: Tensor, b: Tensor, before: Contents, after: Contents, change: Change | None) -> bool:
    """Whether two tensors of equal norm could hold the same elements in another order."""
    if change is None or a.element is not b.element:
        return True
    if before.checksum or after.checksum:
        return before.checksum == after.checksum
    # A small update keeps the norm too, but moving elements changes them by about their own size.
    if change.l2 / sqrt(change.changed) < 0.02 * before.norm / sqrt(a.size):
        return False
    first, second = measure([(a,), (b,)])
    return first.contents[0].checksum == second.contents[0].checksum
