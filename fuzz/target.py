"""One process of run.py: `SCRATCH FAMILY FINDS CORPUS [libFuzzer's options]` to fuzz, or `SCRATCH FIND` to replay."""

import random
import resource
import sys
import traceback
from pathlib import Path

import atheris
import samples

LONGEST = 1 << 18
MOST_MEMORY = 3 << 30  # of address space: an allocation that is never touched would pass a limit on resident memory


class Target:
    """Copies of one family's samples, in which an input stands in for one file at a time."""

    def __init__(self, family: str, scratch: Path) -> None:
        copies = [sample.copy(scratch) for sample in samples.SAMPLES if sample.folder.parent.name == family]
        self.files = {str(file.relative_to(scratch)): (sample, file) for sample in copies for file in sample.files()}
        for sample in copies:
            samples.show_everything(sample.path)  # imports every module that will be wanted

    def seed(self, corpus: Path) -> None:
        for name, (_, file) in self.files.items():
            (corpus / name.replace("/", "-")).write_bytes(samples.pack_input(name, file.read_bytes()))

    def run(self, data: bytes) -> None:
        name, content = samples.unpack_input(data)
        if name in self.files:
            samples.survive(*self.files[name], content)

    def mutate(self, data: bytes, longest: int, seed: int) -> bytes:
        rng = random.Random(seed)
        name, content = samples.unpack_input(data)
        # A model's files all cover the same code until they are changed, so libFuzzer keeps only one as a seed.
        if name not in self.files or rng.random() < 0.05:
            name = rng.choice(list(self.files))
            content = self.files[name][1].read_bytes()
        content = samples.mutate(content, lambda part: atheris.Mutate(part, len(part) + 64), rng)
        return samples.pack_input(name, content)[:longest]


def record(error: Exception, data: bytes, finds: Path) -> None:
    """Keep the shortest input for each place in our code that raises."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if "/src/tensorwright/" in frame.filename), frames[-1])
    place = Path(frame.filename)
    find = finds / f"{place.parent.name}-{place.stem}-{frame.name.strip('<>')}-{type(error).__name__}"
    if not find.exists() or len(data) < find.stat().st_size:
        find.write_bytes(data)
        find.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="backslashreplace")


def fuzz(scratch: Path, family: str, finds: str, corpus: str, *options: str) -> None:
    with atheris.instrument_imports(include=["tensorwright"]):
        target = Target(family, scratch)
    target.seed(Path(corpus))

    def survive(data: bytes) -> None:
        try:
            target.run(data)
        except Exception as error:
            record(error, data, Path(finds))

    atheris.Setup([sys.argv[0], corpus, f"-max_len={LONGEST}", *options], survive, custom_mutator=target.mutate)
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    atheris.Fuzz()


def replay(scratch: Path, find: str) -> None:
    data = Path(find).read_bytes()
    Target(samples.unpack_input(data)[0].partition("/")[0], scratch).run(data)
    print("no fault")


if __name__ == "__main__":
    (replay if len(sys.argv) == 3 else fuzz)(Path(sys.argv[1]), *sys.argv[2:])
