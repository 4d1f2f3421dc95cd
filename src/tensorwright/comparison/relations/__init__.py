"""One rule that accounts for all of a difference. Wrong guesses fall on a sample; the whole tensor confirms."""

from math import isclose

from tensorwright.comparison.figures import Change, Contents
from tensorwright.comparison.relations import arithmetic
from tensorwright.comparison.results import Relation
from tensorwright.core.tensor import Tensor


def explain(
    a: Tensor, b: Tensor, before: Contents, after: Contents, change: Change | None, framework: str | None
) -> Relation | None:
    """How `b` comes from `a`. `change` is None where their shapes differ; `framework` is `a`'s."""
    if a.size != b.size or not a.size or {a.element.kind, b.element.kind} & {"string", "complex"}:
        return None
    same_type = a.element is b.element
    if (before.checksum == after.checksum or not same_type) and isclose(before.norm, after.norm, rel_tol=1e-5):
        if change and not same_type and (found := arithmetic.cast(a, b)):
            return found
        from tensorwright.comparison.relations import orderings

        if found := orderings.transposed(a, b) or (orderings.reordered(a, b, framework) if change else None):
            return found
    if change is None:
        return None
    return arithmetic.explain(a, b, change)
