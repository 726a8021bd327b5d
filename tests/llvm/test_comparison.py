import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiling import text_size, write_source

from tfutils.llvm import compare, run
from tfutils.llvm.corpus.comparison import Change, Comparison, PolicyResult
from tfutils.llvm.report import as_text


def test_sizes_are_those_of_the_objects(clang):
    sources = ["a.c", str(write_source(Path("b.c"), salt=6))]
    Path("broken.c").write_text("?")
    policies = {"always": lambda _: 1, "heuristic": None}
    with ThreadPoolExecutor(2) as threads:
        comparison = compare([*sources, "broken.c"], policies, compiler=clang, flags="-Oz", executor=threads)
    expected = []
    for source in reversed(sources):
        subprocess.run([clang, "-Oz", "-c", source, "-o", "plain.o"], check=True)
        run([clang, "-Oz", "-c", source, "-o", "ours.o"], policies["always"])
        expected.append(Change(text_size("plain.o"), text_size("ours.o"), source))
    always, heuristic = comparison.policies
    assert always.modules == expected
    assert (always.worse, always.better, always.total.plain) == (2, 0, expected[0].plain + expected[1].plain)
    scale = next(change for change in always.functions if change.function == "scale")
    assert scale.plain > 0 and scale.policy == 0
    differences = [abs(change.difference) for change in always.functions]
    assert differences == sorted(differences, reverse=True)
    assert (heuristic.total.difference, heuristic.functions, heuristic.unchanged) == (0, [], 2)
    assert [failure.module for failure in comparison.failures] == ["broken.c"]


def test_a_gain_that_rests_on_one_module_is_said_to():
    modules = [Change(100, 110, "a.c"), Change(100, 104, "b.c"), Change(1000, 900, "big.c")]
    text = " ".join(
        as_text(Comparison("text size", [PolicyResult("p", "inliner", 9, modules, [])], [])).split()
    )
    assert "-7.17% in all" in text and "2 got worse and 1 better" in text
    assert "rests on big.c: without it, the change is +7.00%" in text


def test_the_command_and_its_page(cli, clang, tool, policy, sampling_policy, tmp_path):
    hostile = "<img src=x>$^$.cc"
    write_source(Path(hostile), salt=6)
    words = ["compare", "a.c", hostile, "--model", policy, "--model", sampling_policy, "--compiler", clang]
    done = cli(*words, "--flags", "-Oz", "--json", "--html", "page.html")
    assert (done.returncode, done.stderr) == (0, "")
    results = json.loads(done.stdout)["policies"]
    assert [result["name"] for result in results] == [str(policy), str(sampling_policy)]
    assert "two_6(int)" in [change["function"] for change in results[1]["functions"]]

    browser = [
        tool("chromium"),
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
    ]
    page = subprocess.run(
        [*browser, tmp_path / "page.html"], capture_output=True, text=True, timeout=120
    ).stdout
    assert page.count("<svg") == 4 and "<img" not in page and "&lt;img src=x&gt;$^$.cc" in page
    assert all(f"<td>{result['total']['policy']:,}</td>" in page for result in results)


def test_names_need_not_suit_the_locale(cli, clang, policy):
    write_source(Path("é.c"))
    entry = {"directory": ".", "arguments": [clang, "-Oz", "-c", "é.c"]}
    Path("compile_commands.json").write_text(json.dumps([entry]))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli("compare", ".", "--model", policy, env=os.environ | ascii_only)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Of 1 module(s)" in " ".join(done.stdout.split())
