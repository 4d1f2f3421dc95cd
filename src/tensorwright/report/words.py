"""Numbers, shapes and lists, worded the same way in every report."""

from collections.abc import Iterable, Sequence

_BARS = "▁▂▃▄▅▆▇█"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shape(axes: Iterable[object]) -> str:
    return f"({', '.join('?' if n is None else str(n) for n in axes)})"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:.3g} TB"


def listing(items: Sequence[str], most: int = 3) -> str:
    """As in "a, b and c", or "a, b, c and 7 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def sentence(text: str) -> str:
    """A note with its full stop. Its first word may be a name, so its case is left alone."""
    return text if text.endswith((".", "?")) else f"{text}."


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def ranges(numbers: Iterable[int]) -> str:
    """As in "0-3,7"."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def sparkline(heights: Sequence[float]) -> str:
    """A bar for each height, relative to the highest. Zero is a dot, and a figure that is not finite a "!"."""
    top = max((h for h in heights if h < float("inf")), default=0)
    return "".join("·" if h == 0 else _BARS[min(7, int(h / top * 8))] if h <= top else "!" for h in heights)
