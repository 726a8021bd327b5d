"""Real projects, from Debian's sources, to measure on. `apt-get source` must work.

`python benchmarks/projects.py [NAME...]` builds them and runs their own tests.
Install the `packages` that `project_table.py` lists for each first.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from project_table import PROJECTS, WITH_TESTS

CACHE = user_cache_path("tfutils-benchmarks") / "sources"
CC, CXX, AR, RANLIB = "clang-22", "clang++-22", "llvm-ar-22", "llvm-ranlib-22"
FLAGS = ("-Oz", "-ffunction-sections", "-fdata-sections")
LINK_FLAGS = ("-fuse-ld=lld", "-Wl,--gc-sections")
UNDER_MAKE = ("make", "autotools", "files")


def fetch(name):
    """The folder of the project's sources."""
    project, folder = PROJECTS[name], CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"), tempfile.TemporaryDirectory(dir=CACHE) as download:
        if not folder.exists():
            _run(["apt-get", "source", "--download-only", project.package], download)
            patches = [] if project.patched else ["--skip-patches"]
            _run(["dpkg-source", *patches, "-x", *Path(download).glob("*.dsc"), "source"], download)
            _run(["sh", "-ec", project.completion], Path(download, "source"))
            Path(download, "source").rename(folder)
    return folder


def configure(name, build_folder, flags=FLAGS, link_flags=LINK_FLAGS, launcher=(), linker_launcher=()):
    """Leaves a `compile_commands.json` in the folder. `flags` go to the link too, as in CMake."""
    project, source, folder = PROJECTS[name], fetch(name), Path(build_folder).resolve()
    flags = (*flags, *project.flags)
    if project.system.startswith("cmake"):
        settings = {"AR": shutil.which(AR), "RANLIB": shutil.which(RANLIB), "EXPORT_COMPILE_COMMANDS": "ON"}
        settings["BUILD_TYPE"] = "None"  # or a project may choose Release, whose -O3 comes after `flags`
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
    if (folder / "make.json").exists():  # or Make would not print the compiles that it has done
        _build(project, folder, ["clean"])
    shutil.copytree(source, folder, dirs_exist_ok=True)
    if project.system == "files":
        objects = [str(Path(file).with_suffix(".o")) for file in project.files]
        (folder / "Makefile").write_text(
            f"{project.program}: {' '.join(objects)}\n\t$(CXX) $(LDFLAGS) $^ -o $@ {project.libraries}\n"
            f"clean:\n\t$(RM) {' '.join(objects)}\n"
        )
    if project.system == "autotools":
        # The launchers are kept out of configure's hundreds of probes.
        plain = tools | {"CC": CC, "CXX": CXX, "AR": AR, "RANLIB": RANLIB}
        variables = [f"{key}={value}" for key, value in plain.items()]
        _run(["./configure", "--disable-dependency-tracking", *project.options, *variables], folder)
        make = ["make", f"CC={tools['CC']}", f"CXX={tools['CXX']}"]
    else:
        make = [
            "make",
            *project.options,
            f"RANLIB={RANLIB}",
            *(f"{key}={value}" for key, value in tools.items()),
        ]
    (folder / "make.json").write_text(json.dumps(make))
    entries = list(_compiles(project, make, folder))
    entries.sort(key=lambda entry: Path(entry["file"]).stem != project.program)  # the order of the link
    (folder / "compile_commands.json").write_text(json.dumps(entries, indent=1))


def prepare(name, build_folder, flags=FLAGS, link_flags=LINK_FLAGS):
    """Configures, and builds only what the compiles need. Gives the folder, which is the corpus."""
    project, folder = PROJECTS[name], Path(build_folder).resolve()
    configure(name, folder, flags, link_flags)
    for path in project.generated:
        if project.system in UNDER_MAKE:
            _build(project, folder, ["-C", path])
        elif project.system == "meson":
            _build(project, folder, [path])
        else:  # Under CMake, Ninja would first build every library that the file's target links.
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            _run(["sh", "-ec", _run(["ninja", "-t", "commands", "-s", path], folder)], folder)
    return folder


def link_keywords(name, flags=FLAGS, link_flags=LINK_FLAGS):
    """What tells `compare` and `train` how the program is linked."""
    project = PROJECTS[name]
    if project.system in UNDER_MAKE:
        return {"link": link_template(name, flags, link_flags)}
    return {"program": project.file if project.system == "meson" else project.program}


def link_template(name, flags=FLAGS, link_flags=LINK_FLAGS):
    """The value of `--link` for a project under Make."""
    project = PROJECTS[name]
    driver = shlex.join([CC if project.language == "c" else CXX, *flags, *project.flags, *link_flags])
    if project.file.endswith(".so"):
        inputs = "-shared {objects}"
    elif not project.has_archives:
        inputs = "{objects}"
    else:  # Taken as an archive's members, the objects get the same order and so the same padding.
        inputs = "-Wl,--start-lib {objects} -Wl,--end-lib"
    return f"{driver} {inputs} -o {{output}} {project.libraries}".strip()


def build(name, build_folder, jobs=1):
    """Builds the program, and gives its path."""
    project, folder = PROJECTS[name], Path(build_folder).resolve()
    for part, target in _parts(project):
        _build(project, folder, ["-C", part, target] if project.parts else [target], jobs)
    return folder / project.file


def run_tests(name, build_folder, jobs=1):
    """Builds and runs the project's own tests. Raises if one fails."""
    project = PROJECTS[name]
    build(name, build_folder, jobs)
    if project.test:
        _run(["sh", "-ec", project.test], build_folder)
    elif project.system == "autotools":
        _build(project, Path(build_folder), ["check"], jobs)
    elif project.system == "meson":
        _run(["ninja", f"-j{jobs}"], build_folder)
        _run(["meson", "test", f"--num-processes={jobs}", "--print-errorlogs"], build_folder)
    else:
        for target in project.test_targets:
            _run(["cmake", "--build", ".", f"-j{jobs}", "--target", target], build_folder)
        _run(["ctest", "--output-on-failure", "--no-tests=error"], build_folder)


def _parts(project):
    return project.parts or [(".", project.file if project.system == "meson" else project.program)]


def _build(project, folder, targets, jobs=1):
    if project.system in UNDER_MAKE:
        tool = json.loads((folder / "make.json").read_text())
    else:
        tool = ["make" if project.system == "cmake-make" else "ninja"]
    _run([*tool, f"-j{jobs}", *targets], folder)


def _compiles(project, make, folder):
    """The entries of a compile database, from the commands that Make would run."""
    for part, target in _parts(project):
        # This fails where a link needs a library from another folder, but has printed the compiles by then.
        dry_run = [*make, "--dry-run", "--keep-going", "--print-directory", "-C", part, target]
        printed = subprocess.run(
            dry_run, cwd=folder, env=os.environ | {"LC_ALL": "C"}, capture_output=True, text=True
        )
        directories = []
        for line in printed.stdout.splitlines():
            if entered := re.fullmatch(r"make\S*: Entering directory '(.*)'", line):
                directories.append(entered[1])
            elif re.match(r"make\S*: Leaving directory", line):
                directories.pop()
            # A libtool library's folders also hold example programs, which libtool does not compile.
            elif " -c " in line and ("--mode=compile" in line or not project.file.endswith(".so")):
                command = re.sub(r"`test -f .*?`", "", line.split("--mode=compile")[-1])
                words = [re.sub(r"\.lo$", ".o", word) for word in shlex.split(command)]
                for word in words:
                    if word.endswith((".c", ".cc", ".cpp", ".cxx")):
                        yield {"directory": directories[-1], "arguments": words, "file": word}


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
            if chosen in WITH_TESTS:
                run_tests(chosen, temporary, os.cpu_count())
                print(f"{chosen}: its tests pass")
            else:
                build(chosen, temporary, os.cpu_count())
                print(f"{chosen}: it builds")
