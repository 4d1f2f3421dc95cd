"""Run the commands on each example's page, in a scratch copy of its folder, and print the answers."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FOLDERS = sorted(page.parent for page in Path(__file__).resolve().parent.glob("*/README.md"))


class Outcome(NamedTuple):
    command: str
    documented: str  # the output that the page shows
    output: str
    status: int


def code_blocks(folder: Path, language: str) -> list[str]:
    return re.findall(
        rf"^```{language}\n(.*?)^```", (folder / "README.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def run_commands(folder: Path, scratch: Path) -> Iterator[Outcome]:
    shutil.copytree(folder, scratch, dirs_exist_ok=True)
    for block in code_blocks(folder, "console"):
        for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, _, documented = entry.partition("\n")
            done = subprocess.run(
                [sys.executable, "-X", "utf8", "-m", *shlex.split(command)],
                cwd=scratch,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            yield Outcome(command, documented.strip(), done.stdout.strip(), done.returncode)


def main() -> int:
    failed = False
    for folder in FOLDERS:
        title = (folder / "README.md").read_text("utf-8").splitlines()[0].lstrip("# ")
        print(f"\n{'=' * 80}\n{title}  (examples/{folder.name})\n{'=' * 80}")
        with tempfile.TemporaryDirectory() as scratch:
            for outcome in run_commands(folder, Path(scratch)):
                print(f"\n$ {outcome.command}\n{outcome.output}", flush=True)
                failed |= outcome.status > 1 and not outcome.documented.startswith("error:")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
