"""The real projects to measure on, and the fixed sets of them. `projects.py` builds them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    package: str  # Debian's source package
    language: str
    system: str  # cmake-ninja, cmake-make, meson, make, autotools, or files to compile `files` directly
    program: str  # the target
    file: str  # what it links, from the build folder
    options: tuple[str, ...] = ()  # for cmake, meson setup, configure or make
    test_targets: tuple[str, ...] = ()  # what CTest needs built, beside the program
    test: str = ""  # a shell command for the build folder, in place of the build system's own
    libraries: str = ""  # the end of the link, where `link_template` gives it
    has_archives: bool = True  # under Make, whether that link takes most objects from archives
    patched: bool = True  # whether Debian's patches are applied
    completion: str = ""  # a shell command that makes the sources that Debian leaves out
    generated: tuple[str, ...] = ()  # what the compiles read: Ninja's files, or folders to run Make in
    parts: tuple[tuple[str, str], ...] = ()  # recursive Make: each folder and target of the program
    files: tuple[str, ...] = ()  # the sources, where `system` is files
    flags: tuple[str, ...] = ()  # for every compile and the link
    packages: tuple[str, ...] = ()  # Debian's, beyond LLVM and the build systems
    workload: str = ""  # a deterministic shell command for the build folder, of about a second


# The sets were chosen on size and tests alone, before any policy was tried on HELD_OUT.
TRAINING = (
    "ninja",
    "tinyxml2",
    "yaml-cpp",
    "leveldb",
    "re2",
    "jsoncpp",
    "libebml",
    "glog",
    "primesieve",
    "box2d",
)
HELD_OUT = ("hunspell", "lzip", "muparser", "par2", "rdfind")
C_PROGRAMS = ("bzip2", "cmark", "fribidi")
LARGE = "gsl"  # with its CBLAS, as one shared library
CROSS = "ninja-wasm"
WITH_TESTS = ("ninja", "tinyxml2", "yaml-cpp", "lua", *HELD_OUT, *C_PROGRAMS)

_SHARED = "-DBUILD_SHARED_LIBS=ON"
_STATIC = "-DBUILD_SHARED_LIBS=OFF"
_NINJA_FILES = """
    ninja build_log clean clparser debug_flags deps_log disk_interface dyndep dyndep_parser depfile_parser
    edit_distance eval_env graph graphviz json lexer manifest_parser metrics missing_deps parser state status
    string_piece_util version
"""
_NINJA_WORKLOAD = """
    test -f workload.ninja || awk 'BEGIN {
        print "rule cc\\n  command = cc $flags -c $in -o $out"
        for (i = 1; i <= 160000; i++) {
            printf "build o/%d.o: cc s/%d.c | o/%d.h\\n  flags = -DN=%d\\n", i, i, i / 2, i
        }
    }' > workload.ninja
    ./ninja -f workload.ninja -t commands > /dev/null
"""

PROJECTS = {
    "ninja": Project(
        "ninja-build",
        "c++",
        "cmake-ninja",
        "ninja",
        "ninja",
        test_targets=("ninja_test",),
        generated=("build/browse_py.h",),
        workload=_NINJA_WORKLOAD,
    ),
    "tinyxml2": Project("tinyxml2", "c++", "cmake-make", "xmltest", "xmltest"),
    "fribidi": Project(
        "fribidi",
        "c",
        "meson",
        "bin/fribidi",
        "bin/fribidi",
        ("-Ddocs=false", "-Ddefault_library=static"),
        generated=(
            "gen.tab/arabic-shaping.tab.i",
            "gen.tab/bidi-type.tab.i",
            "gen.tab/brackets-type.tab.i",
            "gen.tab/brackets.tab.i",
            "gen.tab/fribidi-unicode-version.h",
            "gen.tab/joining-type.tab.i",
            "gen.tab/mirroring.tab.i",
        ),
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
    "leveldb": Project(
        "leveldb",
        "c++",
        "cmake-ninja",
        "leveldb",
        "libleveldb.so",
        (_SHARED, "-DLEVELDB_BUILD_TESTS=OFF", "-DLEVELDB_BUILD_BENCHMARKS=OFF"),
    ),
    "re2": Project(
        "re2",
        "c++",
        "cmake-ninja",
        "re2",
        "libre2.so",
        (_SHARED, "-DRE2_BUILD_TESTING=OFF"),
        completion=(
            "PATH=/usr/bin make REBUILD_TABLES=1 "
            "re2/perl_groups.cc re2/unicode_casefold.cc re2/unicode_groups.cc"
        ),
        packages=("python3-six", "unicode-data"),
    ),
    "jsoncpp": Project(
        "libjsoncpp",
        "c++",
        "cmake-ninja",
        "jsontestrunner_exe",
        "bin/jsontestrunner_exe",
        (_STATIC, "-DJSONCPP_WITH_POST_BUILD_UNITTEST=OFF"),
    ),
    "libebml": Project("libebml", "c++", "cmake-ninja", "ebml", "libebml.so", (_SHARED,)),
    "glog": Project(
        "google-glog",
        "c++",
        "cmake-ninja",
        "glog",
        "libglog.so",
        ("-DBUILD_TESTING=OFF", "-DWITH_GFLAGS=OFF", "-DWITH_GTEST=OFF", "-DWITH_UNWIND=OFF"),
    ),
    "primesieve": Project("primesieve", "c++", "cmake-ninja", "primesieve", "primesieve", (_STATIC,)),
    "box2d": Project(
        "box2d",
        "c++",
        "cmake-ninja",
        "box2d",
        "bin/libbox2d.so",
        (_SHARED, "-DBOX2D_BUILD_UNIT_TESTS=OFF", "-DBOX2D_BUILD_TESTBED=OFF"),
    ),
    "hunspell": Project(
        "hunspell",
        "c++",
        "autotools",
        "hunspell",
        "src/tools/hunspell",
        ("--disable-shared", "--disable-nls"),
        patched=False,
        parts=(
            ("src/hunspell", "libhunspell-1.7.la"),
            ("src/parsers", "libparsers.a"),
            ("src/tools", "hunspell"),
        ),
    ),
    "muparser": Project(
        "muparser",
        "c++",
        "cmake-ninja",
        "example1",
        "example1",
        (_STATIC, "-DENABLE_OPENMP=OFF"),
        test_targets=("t_ParserTest",),
    ),
    "par2": Project(
        "par2cmdline",
        "c++",
        "autotools",
        "par2",
        "par2",
        ("--disable-openmp",),
        patched=False,
        # Its tests of the program, without the slow unit tests.
        test='make check check_PROGRAMS= TESTS="$(ls tests/test[0-9]* | grep -Fv . | xargs)"',
    ),
    "rdfind": Project(
        "rdfind",
        "c++",
        "autotools",
        "rdfind",
        "rdfind",
        libraries="-lnettle",
        has_archives=False,
        packages=("nettle-dev",),
        # The two tests left out try to replace the system's own `ls`, and refuse to run as root.
        test='make check TESTS="$(ls testcases/*.sh | grep -Ev "common_|hardlink_f|symlinking_" | xargs)"',
    ),
    "lzip": Project(
        "lzip",
        "c++",
        "autotools",
        "lzip",
        "lzip",
        has_archives=False,
        workload="seq 240000 | ./lzip -9 | ./lzip -d > /dev/null",
    ),
    "cmark": Project("cmark", "c", "cmake-ninja", "cmark_exe", "src/cmark", test_targets=("all",)),
    "gsl": Project(
        "gsl",
        "c",
        "autotools",
        "all",
        ".libs/libgsl.so",
        ("--disable-static",),
        libraries="-lm",
        patched=False,
        flags=("-fPIC",),
        generated=("gsl",),
    ),
    # ninja without the files that need processes or a terminal. What they define is left as imports.
    "ninja-wasm": Project(
        "ninja-build",
        "c++",
        "files",
        "ninja.wasm",
        "ninja.wasm",
        libraries="-Wl,--allow-undefined",
        has_archives=False,
        files=tuple(f"src/{stem}.cc" for stem in _NINJA_FILES.split()),
        flags=("--target=wasm32-wasi", "-fno-exceptions"),
        packages=(
            "libc++-22-dev-wasm32",
            "libc++abi-22-dev-wasm32",
            "libclang-rt-22-dev-wasm32",
            "wasi-libc",
        ),
    ),
}
