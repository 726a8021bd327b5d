import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import TFUTILS, text_size, write_program, write_source

from tfutils.errors import SpecError
from tfutils.llvm import compare, run
from tfutils.llvm.corpus.verdicts import Change, Comparison, PolicyResult
from tfutils.llvm.report import as_markdown, as_text


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def always(features):
    return 1


def test_modules_have_the_sizes_of_their_objects(clang, threads):
    sources = ["a.c", str(write_source(Path("b.c"), salt=6))]
    Path("broken.c").write_text("?")
    policies = {"always": always, "heuristic": None, "echo": lambda features: features["inlining_default"]}
    comparison = compare([*sources, "broken.c"], policies, compiler=clang, flags="-Oz", executor=threads)
    expected = []
    for source in reversed(sources):
        subprocess.run([clang, "-Oz", "-c", source, "-o", "plain.o"], check=True)
        run([clang, "-Oz", "-c", source, "-o", "ours.o"], always)
        expected.append(Change(text_size("plain.o"), text_size("ours.o"), source))
    eager, heuristic, echo = comparison.policies
    assert eager.modules == expected and (eager.worse, eager.better) == (2, 0)
    scale = next(change for change in eager.functions if change.function == "scale")
    assert scale.plain > 0 and scale.policy == 0
    differences = [abs(change.difference) for change in eager.functions]
    assert differences == sorted(differences, reverse=True)
    for same in (heuristic, echo):
        assert (same.total.difference, same.functions, same.unchanged) == (0, [], 2)
    assert [(failure.module, failure.policy) for failure in comparison.failures] == [("broken.c", None)]
    assert comparison.is_estimate and "This is an estimate" in as_text(comparison)


def test_the_estimate_counts_a_shared_function_once(clang, threads):
    shared = (
        "int sink(int); inline int big(int x) { return sink(x) * sink(x + 1) + sink(x + 2) * sink(x + 3); }"
    )
    for number in range(4):
        Path(f"{number}.cc").write_text(f"{shared} int f{number}(int x) {{ return big(x) + 1; }}")
    sources = sorted(Path().glob("*.cc"))
    [result] = compare(
        sources, always, compiler=clang, flags="-Oz", baselines=False, executor=threads
    ).policies
    assert sum(module.difference for module in result.modules) < 0 < result.total.difference


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto=thin", "-flto"])
@pytest.mark.parametrize("given", ["link", "Ninja", "Unix Makefiles"])
def test_the_total_is_that_of_building_through_the_launchers(clang, tool, policy, threads, lto, given):
    sources, flags = write_program(), f"-Oz -ffunction-sections {lto}"
    linking = "-fuse-ld=lld -Wl,--gc-sections"
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nadd_library(parts a.c b.c)\n"
        "add_executable(prog main.c)\ntarget_link_libraries(prog parts)\n"
    )

    def built(folder, more_flags="", launcher=""):
        settings = {"C_COMPILER": clang, "C_FLAGS": f"{flags} {more_flags}", "EXE_LINKER_FLAGS": linking}
        settings |= {"C_COMPILER_LAUNCHER": launcher, "C_LINKER_LAUNCHER": launcher, "C_COMPILER_WORKS": 1}
        options = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
        subprocess.run(
            [tool("cmake"), "-B", folder, "-G", given.replace("link", "Ninja"), *options], check=True
        )
        subprocess.run(["cmake", "--build", folder], check=True)
        subprocess.run([f"{folder}/prog"], check=True)
        return text_size(f"{folder}/prog")

    expected = Change(
        built("plain"), built("hosted", launcher=";".join([*TFUTILS, "run", f"--model={policy}", "--"]))
    )
    if given == "link":
        link = f"{clang} {flags} {linking} {{objects}} -o {{output}}"
        comparison = compare(sources, policy, compiler=clang, flags=flags, link=link, executor=threads)
    else:
        # A folder that is set up for a policy is judged without it.
        before = {path: path.stat().st_mtime_ns for path in Path("hosted").rglob("*")}
        comparison = compare("hosted", policy, executor=threads)
        assert before == {path: path.stat().st_mtime_ns for path in Path("hosted").rglob("*")}
        assert comparison.setup.program == "prog"
    [result] = comparison.policies
    assert result.total == expected and not comparison.is_estimate
    assert sum(part.policy for part in result.parts.values()) == expected.policy
    assert all(change.module is None for change in result.functions)
    for baseline in comparison.baselines if given == "Ninja" else []:
        assert baseline.total == Change(
            expected.plain, built(f"free{len(baseline.name)}{baseline.name[2]}", baseline.name)
        )
    assert [baseline.name[:8] for baseline in comparison.baselines] == ["-Os", "-Oz", "-mllvm -"]


@pytest.mark.parametrize("lto", ["-flto=thin", "-flto"])
def test_lto_with_no_link_is_estimated_by_one(clang, threads, lto):
    options = {"compiler": clang, "flags": f"-Oz {lto}", "baselines": False, "executor": threads}
    sources, link = (
        write_program(),
        f"{clang} -Oz {lto} -fuse-ld=lld -Wl,--gc-sections {{objects}} -o {{output}}",
    )
    guess, real = (compare(sources, lambda _: 0, link=each, **options).policies[0] for each in (None, link))
    assert guess.functions == real.functions != []
    assert compare(sources[1:], always, **options).policies[0].total.plain > guess.total.plain


def test_a_measure_gets_the_linked_file(clang, threads):
    def measure(path):
        return subprocess.run([path]).returncode + text_size(path)

    options = {
        "compiler": clang,
        "flags": "-Oz",
        "link": f"{clang} {{objects}} -o {{output}}",
        "executor": threads,
    }
    measured, sized = (compare(write_program(), always, measure=each, **options) for each in (measure, None))
    assert measured.policies[0].total == sized.policies[0].total and measured.baselines == sized.baselines
    with pytest.raises(SpecError, match="choose one"):
        compare("a.c", program="a", **options)


def test_a_broken_policy_is_named_and_stopped_and_the_others_are_judged(clang, threads):
    sources, asked = [write_source(Path(f"m{salt}.c"), salt) for salt in range(1, 13)], []
    policies = {"broken": lambda _: asked.append(1) or 1 // 0, "sound": always}
    comparison = compare(
        sources, policies, compiler=clang, flags="-Oz", baselines=False, jobs=1, executor=threads
    )
    broken, sound = comparison.policies
    assert broken.total is None and len(sound.modules) == 12 and sound.total.difference > 0
    assert {failure.policy for failure in comparison.failures} == {"broken"} and 3 <= len(asked) < 9
    assert "in the build with broken" in as_text(comparison) and "ZeroDivisionError" in as_text(comparison)


def test_a_gain_that_rests_on_one_module_is_said_to():
    modules = [Change(100, 110, "a|<b>*.c"), Change(100, 104, "b.c"), Change(1000, 900, "big.c")]
    comparison = Comparison(
        "size", [PolicyResult("p", Change(1200, 1114), {}, "inliner", 9, modules, [])], []
    )
    text = " ".join(as_text(comparison).split())
    assert "changed by -7.17%" in text and "2 got worse and 1 better" in text
    assert "rests on big.c: the other modules change by +7.00%" in text
    assert "| a&#124;&#60;b&#62;&#42;.c " in as_markdown(comparison)


def test_options_for_ci(cli, clang, policy):
    link = f"{clang} {{objects}} -o {{output}}"
    words = ["compare", *write_program(), "--compiler", clang, "--flags", "-O2", "--link", link]
    free = json.loads(cli(*words, "--json").stdout)
    assert free["policies"] == [] and free["baselines"][1]["total"]["percent"] < 0
    assert (free["flags"], free["link"], free["estimate"]) == ("-O2", link, False)
    words += ["--model", policy, "--no-baselines", "--markdown", "--fail-above"]
    passed, failed = cli(*words, "100%"), cli(*words, "-90")
    assert (passed.returncode, failed.returncode) == (0, 1) and "above the limit of -90%" in failed.stderr
    assert all(
        text in passed.stdout for text in ("| Build ", "clang version 22", "SHA-256", shlex.quote(clang))
    )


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
