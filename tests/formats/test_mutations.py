"""Any bytes give a model or our own error. fuzz/run.py searches for longer, and its finds are replayed here."""

import random
import tracemalloc

import pytest
from samples import DATA, FINDS, SAMPLES, mutate, show_everything, survive, unpack_input

ROUNDS = 6
MOST_BYTES = 64 << 20
EXTREMES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x40", b"\xff" * 9 + b"\x01", b"-1", b"99999999999"]


def damage(content, rng):
    """One change, mostly near an end, which is where formats keep their structure."""
    reach = min(len(content), rng.choice([64, 1024, len(content)]))
    at = rng.choice([rng.randint(0, reach), len(content) - rng.randint(0, reach)])
    other = rng.randint(0, len(content))
    new = rng.choice([rng.randbytes(1), rng.choice(EXTREMES), content[other : other + rng.randint(1, 32)]])
    end = rng.choices([at + len(new), at, len(content)], [8, 1, 1])[0]  # overwrite, insert or cut
    return content[:at] + new + content[end:]


def peak_of_surviving(sample, file, content):
    tracemalloc.start()
    try:
        survive(sample, file, content)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_damage_gives_a_model_or_our_error_in_little_memory(sample, tmp_path):
    rng, sample = random.Random(str(sample)), sample.copy(tmp_path)
    show_everything(sample.path)  # so that imports are not counted
    files = sample.files()
    for _ in range(ROUNDS):
        file = rng.choice(files)
        content = mutate(file.read_bytes(), lambda content: damage(content, rng), rng)
        assert peak_of_surviving(sample, file, content) < MOST_BYTES


@pytest.mark.parametrize("find", sorted(FINDS.glob("*")), ids=lambda find: find.name)
def test_what_the_fuzzer_found_stays_fixed(find, tmp_path):
    name, content = unpack_input(find.read_bytes())
    [original] = [sample for sample in SAMPLES if sample.folder in (DATA / name).parents]
    assert peak_of_surviving(original.copy(tmp_path), tmp_path / name, content) < MOST_BYTES
