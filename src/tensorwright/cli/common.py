"""What every command shares: options, the progress bar, printing the result."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from tensorwright import report
from tensorwright.core import progress
from tensorwright.core.result import Result

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it says what is wrong with it
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
force_option = click.option("--force", is_flag=True, help="Replace an existing output. Never an input.")


def deliver(job: Callable[[], Result], as_json: bool) -> int:
    """Do the job, print its result and return the exit status, which the command returns in turn."""
    bar = _ProgressBar()
    if sys.stderr.isatty():
        progress.listener.set(bar.update)
    try:
        result = job()
    finally:
        bar.clear()
    if as_json:
        output = report.json(result)
    elif sys.stdout.isatty():
        output = report.text(result, os.get_terminal_size().columns or 80, colour=not os.environ.get("NO_COLOR"))
    else:
        output = report.text(result)
    with suppress(BrokenPipeError):  # `| head` has seen enough
        click.echo(output)
        return int(result.finding)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
    return int(result.finding)


class _ProgressBar:
    """Appears only once the work has taken long enough to wonder about, and leaves no trace."""

    DELAY, PERIOD, WIDTH = 0.5, 0.1, 30

    def __init__(self) -> None:
        self._due = time.monotonic() + self.DELAY
        self._shown = False

    def update(self, done: int, total: int) -> None:
        if total and (now := time.monotonic()) >= self._due:
            self._due, self._shown = now + self.PERIOD, True
            bar = "━" * (self.WIDTH * done // total)
            click.echo(f"\r{bar:·<{self.WIDTH}} {done / total:4.0%}", err=True, nl=False)

    def clear(self) -> None:
        if self._shown:
            click.echo("\r" + " " * (self.WIDTH + 5) + "\r", err=True, nl=False)
