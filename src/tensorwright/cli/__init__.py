"""The command line. It only parses and prints; each command's module loads when that command runs."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from tensorwright import __version__
from tensorwright.core.errors import TensorwrightError

COMMANDS = ("show", "diff", "port", "rnn", "edit", "verify")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"tensorwright.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tensorwright")
def program() -> None:
    """Show, diff, port, edit and verify trained-model files, with no framework installed.

    Exit status: 0 for nothing found, 1 for a finding, 2 if the job could not be done.
    """


def main() -> NoReturn:
    # We run a thread per core ourselves, and BLAS starting its own costs time even when they idle.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A header makes many objects and no garbage; looking for some can cost as much as parsing it.
    gc.set_threshold(1_000_000)
    # `timeout` and CI runners stop us this way, and partial outputs and temporary folders must still be removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        status = program.main(prog_name="tensorwright", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except click.Abort:
        status = 130
    except (TensorwrightError, OSError, MemoryError) as error:
        from tensorwright.report.page import printable

        click.echo(f"error: {printable(str(error)) or 'out of memory'}", err=True)
        status = 2
    except Exception:
        # A fault of ours. Python would exit 1, which means a finding.
        sys.excepthook(*sys.exc_info())
        status = 2
    gc.freeze()  # spares the interpreter a last collection on the way out
    sys.exit(status)
