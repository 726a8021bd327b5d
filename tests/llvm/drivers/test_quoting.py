import subprocess

from hypothesis import given
from hypothesis import strategies as st

from tfutils.errors import SpecError
from tfutils.llvm.drivers.quoting import split_words


@given(st.lists(st.sampled_from(["a", "é", " ", "\t", "'", '"', "\\ ", "\\\\", '\\"', "\\'", "\\$", "\\a"])))
def test_words_are_split_as_the_shell_splits_them(pieces):
    text = "".join(pieces)
    shell = subprocess.run(["/bin/sh", "-c", f"printf '%s\\0' first {text}"], capture_output=True)
    try:
        words = split_words(text, "the text")
    except SpecError:
        assert shell.returncode != 0 or text.endswith("\\")
    else:
        assert words == shell.stdout.decode().split("\0")[1:-1]


def test_the_escapes_that_cmake_writes():
    assert split_words(r'cc -DA=\"1\" -DB="\"\$ORIGIN x\""', "") == ["cc", '-DA="1"', '-DB="$ORIGIN x"']
