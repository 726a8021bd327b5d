"""A corpus is a list of modules, each with the command that compiles it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfutils.errors import SpecError
from tfutils.llvm.drivers.commands import Command, is_source_name
from tfutils.llvm.drivers.quoting import Word, Words, as_words, program_words, split_words
from tfutils.specs import read_json

_DATABASE = "compile_commands.json"
_DESCRIPTION = "corpus_description.json"
_DEFAULT_COMPILER = "clang"
_MAX_CORPUS_BYTES = 1 << 30


class Module(NamedTuple):
    name: str
    source: str  # its full path
    command: Command  # it names no output


Corpus = Word | Iterable[Word | Module]


def load_corpus(corpus: Corpus, compiler: Words | None = None, flags: Words = ()) -> list[Module]:
    """The modules of compilation databases, ml-compiler-opt corpora, and source, `.ll` or `.bc` files.

    `compiler` replaces the corpus's own, and `flags` are added last. Strings are split as by a shell.
    """
    program = None if compiler is None else program_words(compiler, "the compiler")
    extra = as_words(flags, "the flags")
    modules: dict[object, Module] = {}
    for item in [corpus] if isinstance(corpus, str | os.PathLike | Module) else corpus:
        for module in (
            [item] if isinstance(item, Module) else _read(Path(item), program or [_DEFAULT_COMPILER])
        ):
            command = module.command.with_compiler(program) if program else module.command
            command = command.adding(extra).without_outputs()
            # A build that compiles one file twice alike would otherwise weigh it twice.
            modules.setdefault((command.directory, command.words), module._replace(command=command))
    if not modules:
        raise SpecError("the corpus has no source file, .ll or .bc file to compile")
    return _named_apart(list(modules.values()))


def _read(path: Path, program: list[str]) -> Iterable[Module]:
    if path.is_dir():
        found = [path / name for name in (_DESCRIPTION, _DATABASE) if (path / name).exists()]
        if not found:
            raise SpecError(
                f"{path} has neither {_DATABASE} nor {_DESCRIPTION}; name the source files instead"
            )
        path = found[0]
    source = os.path.abspath(path)
    if is_source_name(source):
        if not path.is_file():
            raise SpecError(f"{path}: no such file")
        return [Module("", source, Command([*program, source], os.getcwd()))]
    if path.suffix.lower() in (".h", ".hpp", ".s", ".o", ".a"):
        raise SpecError(f"{path} is not a file that the optimiser compiles")
    content = read_json(path, _MAX_CORPUS_BYTES)
    try:
        return parse_corpus(content, Path(source).parent, program)
    except SpecError as error:
        raise SpecError(f"{path}: {error}") from None


def parse_corpus(content: object, folder: Path, program: list[str]) -> list[Module]:
    """The modules of a compilation database or a corpus description that lies in `folder`."""
    if isinstance(content, dict) and "modules" in content:
        return list(_described_modules(content, folder, program))
    if not isinstance(content, list):
        raise SpecError(
            f'expected an array of compile commands, or an object with "modules", not {content!r:.80}'
        )
    modules = []
    for index, entry in enumerate(content):
        try:
            modules += _database_modules(entry, folder)
        except SpecError as error:
            raise SpecError(f"entry {index}: {error}") from None
    return modules


def _database_modules(entry: object, folder: Path) -> list[Module]:
    if not isinstance(entry, dict) or not entry.keys() & {"arguments", "command"}:
        raise SpecError(
            f'expected an object with "directory", and "arguments" or "command", not {entry!r:.200}'
        )
    if entry.get("arguments") is not None:
        words = _strings(entry, "arguments")
    else:
        words = split_words(_string(entry, "command"), '"command"')
    command = Command(words, os.path.normpath(folder / _string(entry, "directory")))
    if not command.generates_code():
        named = entry.get("file")
        if isinstance(named, str) and not command.sources and is_source_name(named):
            raise SpecError(f'the command does not name its "file", {named!r}: {command!r:.200}')
        return []  # assembly, a precompiled header or a link step
    return [Module("", command.path(source), command.only(source)) for source in command.sources]


def _described_modules(description: dict[str, Any], folder: Path, program: list[str]) -> Iterator[Module]:
    has_thinlto = description.get("has_thinlto", False)
    if not isinstance(has_thinlto, bool):
        raise SpecError(f'"has_thinlto" is {has_thinlto!r:.80}; allowed: true or false')
    override = (
        _strings(description, "global_command_override") if "global_command_override" in description else None
    )
    if override == ["<UNSPECIFIED>"]:
        raise SpecError('"global_command_override" has not been filled in')
    for name in _strings(description, "modules"):
        base = folder / name
        words = _cc1_words(f"{base}.cmd") if override is None else override
        if has_thinlto:
            words = [word for word in words if not word.startswith("-fthinlto-index=")]
            words += [f"-fthinlto-index={base}.thinlto.bc", "-mllvm", "-thinlto-assume-merged"]
        yield Module(name, f"{base}.bc", Command([*program, *words, "-x", "ir", f"{base}.bc"], folder))


def _cc1_words(path: str) -> list[str]:
    try:
        words = os.fsdecode(Path(path).read_bytes()).rstrip("\0\n").split("\0")
    except OSError as error:
        raise SpecError(f"{path}: {error.strerror}") from None
    if words[0] != "-cc1":
        raise SpecError(
            f"{path}: expected arguments separated by NUL, the first being -cc1, not {words[0]!r:.80}"
        )
    return words


def _string(fields: dict[str, Any], key: str) -> str:
    try:
        return _as_the_system_spells(fields[key])
    except (KeyError, TypeError, ValueError):
        given = f"{fields[key]!r:.80}" if key in fields else "missing"
        raise SpecError(f'"{key}" is {given}; allowed: a string') from None


def _strings(fields: dict[str, Any], key: str) -> list[str]:
    try:
        return list(map(_as_the_system_spells, fields[key] if isinstance(fields[key], list) else [None]))
    except (TypeError, ValueError):
        raise SpecError(f'"{key}" is {fields[key]!r:.80}; allowed: a list of strings') from None


def _as_the_system_spells(text: Any) -> str:
    """The compiler must get the file's own bytes, whatever the locale."""
    if "\0" in text:
        raise ValueError
    return os.fsdecode(str.encode(text))


def _named_apart(modules: list[Module]) -> list[Module]:
    """A source goes by its path below the folder that holds them all, with `~2` if it is compiled again."""
    root = os.path.commonpath([os.path.dirname(module.source) for module in modules])
    seen: Counter[str] = Counter()
    named: dict[str, Module] = {}
    for module in modules:
        name = plain = module.name or (
            module.source if root == os.sep else os.path.relpath(module.source, root)
        )
        while name in named:
            seen[plain] += 1
            name = f"{plain}~{seen[plain] + 1}"
        named[name] = module._replace(name=name)
    return list(named.values())
