"""Time tensorwright beside its peers and the machine's floor, and print a Markdown table. Needs Linux."""

import argparse
import compileall
import os
import sys
import tempfile
from pathlib import Path

import tensorwright
from benchmarks import timing
from benchmarks.cases import CASES


def row(name, race, rounds):
    commands = {"ours": [sys.executable, "-m", "tensorwright", *race.command], "floor": race.floor, **race.peers}
    os.sync()  # or writing the inputs back competes with the first runs
    times = timing.side_by_side(commands, rounds, lambda: timing.evict(race.cold))
    ours, floor = times.pop("ours"), times.pop("floor")
    call = "" if race.cold else f"{timing.python_call(race.command[0], *race.call[0], **race.call[1]):.3f} s"
    peers = "; ".join(f"**{t.seconds / ours.seconds:.1f}x** {peer} ({t})" for peer, t in times.items())
    return f"| {name} | {ours} | {call} | {ours.seconds / floor.seconds:.1f}x of {floor.seconds:.2f} s | {peers} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {'; '.join(CASES)}")
    parser.add_argument("words", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument("--size", type=float, default=1060, help="megabytes in each file (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each command (default: %(default)s)")
    args = parser.parse_args()
    os.environ.update(KERAS_BACKEND="torch", ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    compileall.compile_dir(Path(tensorwright.__file__).parent, quiet=1)  # as an installer does
    print("| Case | Command | Python call | Against the floor | Faster than |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        if not args.words or any(word in name for word in args.words):
            with tempfile.TemporaryDirectory() as folder:
                print(row(name, case(Path(folder), args.size), args.rounds), flush=True)


main()
