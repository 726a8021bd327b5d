"""A seeded sample of what tests/fuzz/fuzz_logs.py searches."""

import random
import signal
import subprocess
import sys

import log_fuzzing
import pytest


def mutated(seeds, choices):
    data = bytearray(choices.choice(seeds))
    for _ in range(choices.choice([1, 1, 2, 5])):
        at, other = choices.randrange(len(data) + 1), choices.choice(seeds)
        piece = other[choices.randrange(len(other)) :][: choices.randrange(30)]
        size, new = choices.choice(
            [(1, choices.randbytes(1)), (1, b"\xff"), (3, b""), (0, piece), (9999, b"")]
        )
        data[at : at + size] = new
    return bytes(data)


@pytest.mark.parametrize("name", ["message", "text", "events", "log", "tfrecord", "struct", "any"])
def test_mutants_give_a_right_result_or_one_of_our_errors(tf, tmp_path, name):
    check, choices = log_fuzzing.targets(tf.train.SequenceExample)[name], random.Random(name)
    seeds = log_fuzzing.seeds(tmp_path)[name]
    with log_fuzzing.guarded_outputs():
        for data in [*seeds, *(mutated(seeds, choices) for _ in range(500))]:
            check(data)


def test_the_guards_catch_a_stray_read(root):
    script = """if True:
        import log_fuzzing, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        at = log_fuzzing.address_of(data := log_fuzzing.guarded(b'{"observation":0'))
        log_fuzzing.training_log.take_events(at, at + len(data) + 1, 0, 0, -1, at, 0, bytearray(16))
    """
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path[:0] = ['tests/support']\n{script}"], cwd=root
    )
    assert done.returncode in (-signal.SIGSEGV, -signal.SIGBUS)
