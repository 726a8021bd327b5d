import importlib
import json
import os
import pickle
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import TFUTILS, write_program

from tfutils import read_log
from tfutils.errors import EvaluationError, ModelError
from tfutils.llvm import collect, compare, run
from tfutils.llvm.hosting.python.policy import PythonPolicy

RULE = """\
import os
from pathlib import Path

import helpers

LIMIT = int(Path(__file__).with_name("limit.txt").read_text())
with open(Path(__file__).with_name("loads.txt"), "a") as loads:
    print(os.getpid(), file=loads)

def decide(features):
    return helpers.blocks(features) < LIMIT
"""


def write_rule(folder="rules", limit=2, offset=0):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "rule.py").write_text(RULE)
    Path(folder, "helpers.py").write_text(f"def blocks(f): return f['callee_basic_block_count'] + {offset}\n")
    Path(folder, "limit.txt").write_text(str(limit))
    return f"{folder}/rule.py:decide"


def assert_follows_rule(log, limit=2):
    decisions = set()
    for episode in read_log(log):
        assert (episode["inlining_decision"] == (episode["callee_basic_block_count"] < limit)).all()
        decisions.update(episode["inlining_decision"].flat)
    assert decisions == {0, 1}


def loads():
    return Path("rules/loads.txt").read_text().split()


def test_make_notices_each_file_that_the_policy_reads(clang, tool):
    launcher = shlex.join([*TFUTILS, "run", "--model", write_rule(), "--log", "a.log", "--", clang])
    Path("Makefile").write_text(f"a.o: a.c\n\t{launcher} -Oz -MMD -c a.c\n-include a.d\n")
    subprocess.run([tool("make")], check=True)
    assert_follows_rule("a.log")
    for name, status in {"rule.py": 1, "helpers.py": 1, "limit.txt": 1, "loads.txt": 0}.items():
        assert subprocess.run(["make", "-q", "-W", os.path.abspath(f"rules/{name}")]).returncode == status
    assert ".pyc" not in Path("a.d").read_text()


def test_each_worker_loads_it_once(clang, cli):
    words = ["--model", write_rule(), "--compiler", clang, "--flags=-Oz", "-j1", "--no-baselines", "--json"]
    done = cli("compare", *write_program(), *words)
    (policy,) = json.loads(done.stdout)["policies"]
    assert (policy["name"], len(policy["digest"])) == ("rules/rule.py:decide", 64)
    assert len(loads()) == len(set(loads())) == 2


def test_dask_workers(clang):
    distributed = pytest.importorskip("distributed")
    sources = list(map(os.path.abspath, write_program()))
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, silence_logs=50,
        scheduler_kwargs={"dashboard": False}, worker_dashboard_address=None,
    ) as cluster, distributed.Client(cluster) as client:  # fmt: skip
        result = collect(
            sources, "a.log", write_rule(), compiler=clang, flags="-Oz", executor=client.get_executor()
        )
    assert (result.modules, result.failures, len(loads())) == (3, [], 2)
    assert_follows_rule("a.log")


@pytest.mark.parametrize(
    ("file", "addition", "resumed"),
    [("loads.txt", "", 1), ("rule.py", "#", 0), ("helpers.py", "#", 0), ("limit.txt", " ", 0)],
)
def test_a_change_is_not_resumed(clang, file, addition, resumed):
    Path("bad.c").write_text("not C")
    rule = write_rule()
    with ThreadPoolExecutor(1) as threads:
        options = {"compiler": clang, "flags": "-Oz", "executor": threads, "overwrite": False}
        collect(["a.c", "bad.c"], "a.log", rule, **options)
        Path("rules", file).write_text(Path("rules", file).read_text() + addition)
        Path("a.log").unlink()
        assert collect(["a.c", "bad.c"], "a.log", rule, **options).resumed == resumed


def test_two_policies_keep_their_own_helpers(clang):
    rules = [write_rule("old", offset=-100), write_rule("new", offset=100)]
    with ThreadPoolExecutor(1) as threads:
        found = compare(["a.c"], rules, compiler=clang, flags="-Oz", baselines=False, executor=threads)
    assert found.policies[0].total.policy != found.policies[1].total.policy
    answers = [PythonPolicy(rule)({"callee_basic_block_count": 1}) for rule in rules]
    assert answers == [True, False]


def test_a_worker_refuses_other_data_than_the_clients():
    sent = pickle.dumps(PythonPolicy(write_rule()))
    PythonPolicy(write_rule(limit=3))
    with pytest.raises(ModelError, match=r"limit\.txt, which rules/rule\.py:decide reads, has changed"):
        pickle.loads(sent)({})


def test_draws_follow_the_seed_in_any_thread(clang):
    Path("coin.py").write_text(
        "import random\ncoin = random.Random()\nreseed = coin.seed\n"
        "def toss(features): return coin.random() < 0.5\n"
    )
    for jobs in (1, 3):
        with ThreadPoolExecutor(jobs) as threads:
            collect(
                ["a.c"],
                f"{jobs}.log",
                "coin.py:toss",
                compiler=clang,
                flags="-Oz",
                rollouts=4,
                executor=threads,
            )
    assert Path("1.log").read_bytes() == Path("3.log").read_bytes()
    assert len({episode["inlining_decision"].tobytes() for episode in read_log("1.log")}) > 1


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (None, ":f", "p.py: No such file"),
        ("def decide(f): pass", "", "needs a function, as in FILE.py:FUNCTION. There is: decide"),
        ("def decide(f): pass", ":decid", "Did you mean 'decide'"),
        ("f = 3", ":f", "must be a function of the features, not 3"),
        ("def f(:", ":f", r"SyntaxError: .*line 1"),
        ("\nimport absent_package", ":f", "p.py, line 2: ModuleNotFoundError: .*absent_package"),
        ("raise SystemExit(0)", ":f", "line 1: SystemExit"),
        (
            "def f(features):\n  return 1 // 0",
            ":f",
            "event 0: the policy failed: .*line 2: ZeroDivisionError",
        ),
        ("def f(): pass", ":f", "takes 0 positional arguments"),
    ],
)
def test_errors_name_the_cause(clang, source, name, message):
    if source is not None:
        Path("p.py").write_text(source)
    with pytest.raises((ModelError, EvaluationError), match=message):
        run([clang, "-Oz", "-c", "a.c"], f"p.py{name}")
    assert not Path("a.o").exists()


def test_a_file_as_windows_saves_it_and_another_advisor(any_clang):
    Path("my rule.py").write_bytes(
        "def first(f):\r\n  return f['mask'].argmax()  # é\r\n".encode("utf-8-sig")
    )
    episodes = run([any_clang, "-O2", "-c", "a.c"], Path("my rule.py:first"), advisor="eviction")
    assert sum(map(len, episodes)) > 0


def test_its_name_hides_no_other_module():
    Path("sched.py").write_text("def f(features): return 1")
    assert PythonPolicy("sched.py:f")({}) == 1
    assert hasattr(importlib.import_module("sched"), "scheduler")


def test_it_can_unpickle_its_own_classes():
    Path("net.py").write_text(
        "import pickle\nclass Net:\n  def __call__(self, features): return 1\n"
        "net = pickle.loads(pickle.dumps(Net()))"
    )
    assert PythonPolicy("net.py:net")({}) == 1
