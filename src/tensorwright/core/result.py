"""What every job returns."""

from typing import Any, ClassVar


class Result:
    """Data that can present itself. `report/` is imported only when asked to, since it sits above every job."""

    command: ClassVar[str]  # the module of `report/` that lays it out

    @property
    def finding(self) -> bool:
        """Whether the command exits 1."""
        return False

    def to_json(self) -> Any:
        """What the command prints with --json, as dicts and lists."""
        from tensorwright import report

        return report.data(self)

    def __str__(self) -> str:
        from tensorwright import report

        return report.text(self)

    def _repr_html_(self) -> str:
        from tensorwright import report

        return report.html(self)
