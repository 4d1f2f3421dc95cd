"""Long work says how far it is; whoever shows that listens here."""

from collections.abc import Callable
from contextvars import ContextVar

# Called with (done, total), in any one unit, from any thread.
listener: ContextVar[Callable[[int, int], None] | None] = ContextVar("listener", default=None)
