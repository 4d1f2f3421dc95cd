"""Coverage-guided fuzzing of the readers and of `show`, starting from the samples under tests/data.

Each family of samples is fuzzed in a process of its own, which is started again if a find kills it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

HERE = Path(__file__).resolve().parent
DATA = HERE.parent / "tests/data"
LIMITS = ["-timeout=10", "-rss_limit_mb=1500"]


def run_target(*args: object, stderr: IO[str] | None = None) -> int:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(DATA.parent)}
    with tempfile.TemporaryDirectory() as scratch:  # libFuzzer exits without letting Python clean up
        command = [sys.executable, HERE / "target.py", scratch, *map(str, args)]
        return subprocess.run(command, env=environment, stderr=stderr).returncode


def fuzz(family: str, seconds: float, work: Path) -> None:
    corpus, log = work / "corpus" / family, work / f"{family}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)
    deadline = time.monotonic() + seconds
    while (left := int(deadline - time.monotonic())) > 0:
        before = set((work / "finds").iterdir())
        options = [*LIMITS, f"-max_total_time={left}", f"-artifact_prefix={work}/finds/{family}-"]
        with log.open("a") as output:
            status = run_target(family, work / "finds", corpus, *options, stderr=output)
        if status == 0:
            break
        if set((work / "finds").iterdir()) == before:
            sys.exit(f"{family}: the fuzzer stopped without a new find; see {log}")
    progress = [line for line in log.read_text(errors="replace").splitlines() if " cov: " in line]
    print(f"{family}: {' '.join(progress[-1].split()) if progress else 'no time to start'}")


def main() -> int:
    families = sorted({path.parent.parent.name for path in DATA.glob("*/*/case.json")})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of {', '.join(families)}; all by default")
    parser.add_argument("--seconds", type=float, default=600, help="in all, shared among the families")
    parser.add_argument("--work", type=Path, default=HERE / "work", help="where the corpus, logs and finds are kept")
    parser.add_argument("--replay", type=Path, metavar="FIND", help="run one find again")
    args = parser.parse_args()
    if args.replay:
        return run_target(args.replay)
    if unknown := set(args.families) - set(families):
        parser.error(f"no samples of {', '.join(sorted(unknown))}")
    (args.work / "finds").mkdir(parents=True, exist_ok=True)
    chosen = args.families or families
    for family in chosen:
        fuzz(family, args.seconds / len(chosen), args.work)
    finds = sorted(path for path in (args.work / "finds").iterdir() if path.suffix != ".txt")
    print(*finds or ["no finds"], sep="\n")
    return int(bool(finds))


if __name__ == "__main__":
    sys.exit(main())
