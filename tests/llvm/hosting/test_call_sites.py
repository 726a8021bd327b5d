from pathlib import Path

import pytest

from tfutils import read_log
from tfutils.errors import SpecError
from tfutils.llvm import collect, run

SOURCE = """\
int sink(int);
namespace n { template <class T> T twice(T x) { return sink(x) + x; } }
__attribute__((always_inline)) inline int forced(int x) { return n::twice(x) * 3; }
static int through(int (*f)(int), int x) { return f(x); }
static int é(int x) { return sink(x + 1); }
int user(int x) {
  return through(forced, x) +
      é(x);
}
"""


def sites(episode):
    columns = [episode[name].ravel().tolist() for name in ("caller", "callee", "location")]
    return [tuple(map(bytes.decode, row)) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("name", ["a.cc", 'it\'s, é: "x".cc'])
def test_each_decision_has_its_call_and_the_object_stays(any_clang, name):
    Path(name).write_text(SOURCE)
    command = [any_clang, "-Oz", "-c", name, "-o"]
    run([*command, "without.o"], lambda _: 1)
    [episode] = run([*command, "with.o"], lambda _: 1, call_sites=True)
    assert Path("with.o").read_bytes() == Path("without.o").read_bytes()
    assert episode.context == name
    # `forced` is inlined unasked once `through` is, and has a remark but no event.
    assert sorted(sites(episode)) == [
        ("_Z4useri", "_ZL2éi", f"{name}:8:7"),
        ("_Z4useri", "_ZL7throughPFiiEi", f"{name}:7:10"),
        ("_Z6forcedi", "_ZN1n5twiceIiEET_S1_", f"{name}:3:66"),
        ("_ZL7throughPFiiEi", "_ZN1n5twiceIiEET_S1_", f"{name}:3:66"),
    ]


def test_the_commands(cli, clang):
    Path("b.cc").write_text(SOURCE)
    command = ["--", clang, "-Oz", "-shared", "-fPIC", "a.c", "b.cc"]
    assert cli("run", "--call-sites", "--log", "x.csv", *command).returncode == 0
    first, second = read_log("x.csv")
    assert (first.context, second.context) == ("a.c", "b.cc")
    assert sites(first)[0] == ("one_1", "scale", "a.c:4:27")
    shown = cli("show", "x.csv", "--select", "caller,callee").stdout
    assert "int n::twice<int>(int)" in shown and "_Z" not in shown

    collect(["a.c", "b.cc"], "y.parquet", compiler=clang, flags="-Oz -fPIC", call_sites=True)
    collected = next(read_log("y.parquet"))
    assert [site[:2] for site in sites(collected)] == [site[:2] for site in sites(first)]
    assert sites(collected)[0][2].endswith("a.c:4:27")

    refused = cli("run", "--call-sites", "--log", "x.log", *command)
    assert refused.returncode == 1 and "holds no strings" in refused.stderr
    with pytest.raises(SpecError, match="no call sites"):
        run([clang, "-O2", "-c", "a.c"], lambda _: 1, advisor="priority", call_sites=True)
