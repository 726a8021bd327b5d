import io

import pytest
from compiler_fuzzing import SEEDS, questions

from tfutils.errors import CompilerError
from tfutils.llvm.hosting.advisors import ADVISORS
from tfutils.llvm.hosting.host import converse
from tfutils.llvm.hosting.policies import as_decider
from tfutils.llvm.hosting.protocol import Conversation

SOUND = questions("index_to_evict")


def answer(data):
    replies = io.BytesIO()
    conversation = Conversation(ADVISORS["eviction"], io.BytesIO(data), replies.write, lambda: None)
    episodes = list(converse(conversation, as_decider(lambda _: 1), record=True))
    return [(episode.context, len(episode)) for episode in episodes], len(replies.getvalue())


def test_each_header_and_context_begins_an_episode():
    wider = questions("index_to_evict", features=("extra", "mask"))
    assert answer(SOUND + wider) == ([("f", 2), ("g", 1)] * 2, 6 * 8)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (SOUND[:-1], "in the middle of a message"),
        (SOUND[:-9], "in the middle of a message"),
        (SOUND[:-1] + b"?\n", "longer than declared"),
        (SOUND + b'{"context":5}\n', "expected a header, a context or an observation"),
        (b'{"observation":0}\n', "expected a header"),
        (b"hello\n", "expected a line of JSON"),
        (b" " * (1 << 24), "a line of over"),
        (questions("priority", "float"), "not for one int64_t called 'index_to_evict'"),
        (questions("index_to_evict", features=["other"]), "no 'mask'"),
        (questions("index_to_evict", features=[]), "has 0 bytes"),
        (SOUND.replace(b"[2]", b"[100000000]"), "has 800000000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_compiler_that_breaks_the_protocol(data, message):
    with pytest.raises(CompilerError, match=message):
        answer(data)


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_the_fuzz_targets_hold_with_any_one_byte_dropped(target):
    for seed in SEEDS[target]:
        for at in range(len(seed) + 1):
            target(seed[:at] + seed[at + 1 :])
