"""Real projects, from Debian's sources, to measure on. `apt-get source` must work.

`python benchmarks/projects.py [NAME...]` builds them and runs their own tests.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

CACHE = user_cache_path("tfutils-benchmarks") / "sources"
CC, CXX, AR, RANLIB = "clang-22", "clang++-22", "llvm-ar-22", "llvm-ranlib-22"
FLAGS = ("-Oz", "-ffunction-sections", "-fdata-sections")
LINK_FLAGS = ("-fuse-ld=lld", "-Wl,--gc-sections")


@dataclass(frozen=True)
class Project:
    package: str  # Debian's source package
    language: str
    system: str  # cmake-ninja, cmake-make, meson or make
    program: str  # the target
    file: str  # what it links, from the build folder
    options: tuple[str, ...] = ()  # for cmake, meson setup or make
    test_targets: tuple[str, ...] = ()  # what CTest needs built, beside the program
    test: str = ""  # a shell command for the build folder, in place of the build system's own
    libraries: str = ""  # make only: the end of the link
    patched: bool = True  # whether Debian's patches are applied


PROJECTS = {
    "ninja": Project("ninja-build", "c++", "cmake-ninja", "ninja", "ninja", test_targets=("ninja_test",)),
    "tinyxml2": Project("tinyxml2", "c++", "cmake-make", "xmltest", "xmltest"),
    "fribidi": Project(
        "fribidi", "c", "meson", "bin/fribidi", "bin/fribidi", ("-Ddocs=false", "-Ddefault_library=static")
    ),
    # Its suite needs an installed GoogleTest, so the test is a round trip through its own parser.
    "yaml-cpp": Project(
        "yaml-cpp",
        "c++",
        "cmake-ninja",
        "yaml-cpp",
        "libyaml-cpp.so",
        ("-DYAML_BUILD_SHARED_LIBS=ON", "-DYAML_CPP_BUILD_TESTS=OFF"),
        test="ninja yaml-cpp-parse; echo '{a: [1,   2]}' | util/parse | grep -Fx '{a: [1, 2]}'",
    ),
    "bzip2": Project("bzip2", "c", "make", "bzip2", "bzip2", test="make test", patched=False),
    # Debian's patches bring in libtool. Lua's release has no test suite.
    "lua": Project(
        "lua5.4",
        "c",
        "make",
        "lua",
        "src/lua",
        ("-C", "src", "CMCFLAGS="),
        test="""src/lua -e 'assert(load("return (...):rep(2):upper()")("ab") == "ABAB")'""",
        libraries="-lm",
        patched=False,
    ),
}


def fetch(name):
    """The folder of the project's sources."""
    project, folder = PROJECTS[name], CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"), tempfile.TemporaryDirectory(dir=CACHE) as download:
        if not folder.exists():
            _run(["apt-get", "source", "--download-only", project.package], download)
            patches = [] if project.patched else ["--skip-patches"]
            _run(["dpkg-source", *patches, "-x", *Path(download).glob("*.dsc"), "source"], download)
            Path(download, "source").rename(folder)
    return folder


def configure(name, build_folder, flags=FLAGS, link_flags=LINK_FLAGS, launcher=(), linker_launcher=()):
    """Leaves a `compile_commands.json` in the folder. `flags` go to the link too, as in CMake."""
    project, source, folder = PROJECTS[name], fetch(name), Path(build_folder).resolve()
    if project.system.startswith("cmake"):
        settings = {"AR": shutil.which(AR), "RANLIB": shutil.which(RANLIB), "EXPORT_COMPILE_COMMANDS": "ON"}
        for language, compiler in (("C", CC), ("CXX", CXX)):
            settings[f"{language}_COMPILER"] = compiler
            settings[f"{language}_FLAGS"] = shlex.join(flags)
            settings[f"{language}_COMPILER_LAUNCHER"] = ";".join(launcher)
            settings[f"{language}_LINKER_LAUNCHER"] = ";".join(linker_launcher)
        for kind in ("EXE", "SHARED", "MODULE"):
            settings[f"{kind}_LINKER_FLAGS"] = shlex.join(link_flags)
        generator = "Ninja" if project.system == "cmake-ninja" else "Unix Makefiles"
        definitions = [f"-DCMAKE_{key}={value}" for key, value in settings.items()]
        _run(["cmake", "-G", generator, "-S", source, "-B", folder, *definitions, *project.options])
        return

    # Meson and Make have one command for compiling and linking, so a script tells them apart.
    folder.mkdir(parents=True, exist_ok=True)
    tools = {
        "CC": _compiler(folder / "launched-cc", CC, launcher, linker_launcher),
        "CXX": _compiler(folder / "launched-c++", CXX, launcher, linker_launcher),
        "LDFLAGS": shlex.join([*flags, *link_flags]),
        "CFLAGS": shlex.join(flags),
        "CXXFLAGS": shlex.join(flags),
    }
    if project.system == "meson":
        _run(["meson", "setup", "--buildtype=plain", *project.options, folder, source], AR=AR, **tools)
        return
    shutil.copytree(source, folder, dirs_exist_ok=True)
    make = ["make", *project.options, f"RANLIB={RANLIB}", *(f"{key}={value}" for key, value in tools.items())]
    (folder / "make.json").write_text(json.dumps(make))
    directory = str((folder / project.file).parent)
    lines = _run([*make, "--dry-run", "-B", project.program], folder).splitlines()
    entries = [
        {"directory": directory, "arguments": words, "file": word}
        for words in (shlex.split(line) for line in lines if " -c " in line)
        for word in words
        if word.endswith((".c", ".cc", ".cpp"))
    ]
    entries.sort(key=lambda entry: Path(entry["file"]).stem != project.program)  # the order of the link
    (folder / "compile_commands.json").write_text(json.dumps(entries, indent=1))


def link_template(name, flags=FLAGS, link_flags=LINK_FLAGS):
    """The value of `--link` for a project under plain Make, which links its `main` and one archive."""
    project = PROJECTS[name]
    driver = shlex.join([CC if project.language == "c" else CXX, *flags, *link_flags])
    # Taken as an archive's members, the objects get the same order and so the same padding.
    return f"{driver} -Wl,--start-lib {{objects}} -Wl,--end-lib -o {{output}} {project.libraries}".strip()


def build(name, build_folder, jobs=1):
    """Builds the program, and gives its path."""
    project, folder = PROJECTS[name], Path(build_folder).resolve()
    if project.system == "make":
        _run([*json.loads((folder / "make.json").read_text()), f"-j{jobs}", project.program], folder)
    elif project.system == "meson":
        _run(["ninja", f"-j{jobs}", project.file], folder)
    else:
        _run(["cmake", "--build", folder, f"-j{jobs}", "--target", project.program])
    return folder / project.file


def run_tests(name, build_folder, jobs=1):
    """Builds and runs the project's own tests. Raises if one fails."""
    project = PROJECTS[name]
    build(name, build_folder, jobs)
    if project.test:
        _run(["sh", "-ec", project.test], build_folder)
    elif project.system == "meson":
        _run(["ninja", f"-j{jobs}"], build_folder)
        _run(["meson", "test", f"--num-processes={jobs}", "--print-errorlogs"], build_folder)
    else:
        for target in project.test_targets:
            _run(["cmake", "--build", ".", f"-j{jobs}", "--target", target], build_folder)
        _run(["ctest", "--output-on-failure", "--no-tests=error"], build_folder)


def _compiler(script, compiler, launcher, linker_launcher):
    if not launcher and not linker_launcher:
        return compiler
    script.write_text(
        f'#!/bin/sh\ncase " $* " in *" -c "*) exec {shlex.join([*launcher, compiler])} "$@";; esac\n'
        f'exec {shlex.join([*linker_launcher, compiler])} "$@"\n'
    )
    script.chmod(0o755)
    return shlex.quote(str(script))


def _run(words, directory=None, **environment):
    done = subprocess.run(words, cwd=directory, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(
            f"{shlex.join(map(str, words))} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
        )
    return done.stdout


if __name__ == "__main__":
    for chosen in sys.argv[1:] or PROJECTS:
        with tempfile.TemporaryDirectory() as temporary:
            configure(chosen, temporary)
            run_tests(chosen, temporary, os.cpu_count())
            print(f"{chosen}: its tests pass")
