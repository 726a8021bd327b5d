"""A corpus is a list of modules, each with the command that compiles it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfutils.errors import SpecError
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.drivers import Driver
from tfutils.llvm.drivers.clang import is_source_name
from tfutils.llvm.drivers.quoting import Words, split_words
from tfutils.llvm.process.command import Word
from tfutils.specs import read_json

DATABASE = "compile_commands.json"
_DESCRIPTION = "corpus_description.json"
_DEFAULT_COMPILER = "clang"
_MAX_CORPUS_BYTES = 1 << 30
_ASSEMBLY = (".s", ".S", ".sx")


class Module(NamedTuple):
    name: str
    source: str  # its full path
    command: Driver  # it names no output
    output: str = ""  # the build's own object, if the corpus names one

    @property
    def is_bitcode(self) -> bool:
        return self.source.endswith((".bc", ".ll"))


Corpus = Word | Iterable[Word | Module]


def load_corpus(
    corpus: Corpus, compiler: Words | None = None, flags: Words = (), drop_flags: Words = ()
) -> list[Module]:
    """The modules of compilation databases, ml-compiler-opt corpora, and source, `.ll` or `.bc` files.

    `compiler` replaces the corpus's own, `flags` are added last, and the corpus's flags that begin with one
    of `drop_flags` are left out. Strings are split as by a shell.
    """
    return read_corpus(corpus_items(corpus), Adapter(compiler, flags, drop_flags), with_assembly=False)


def corpus_items(corpus: Corpus) -> list[Word | Module]:
    is_several = isinstance(corpus, Iterable) and not isinstance(corpus, str | bytes | Module)
    items: list[Any] = list(corpus) if is_several else [corpus]  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, str | os.PathLike | Module):
            raise SpecError(
                f"a corpus is a path, or a list of paths and modules; it cannot hold {item!r:.80}"
            )
    return items


def read_corpus(items: Iterable[Word | Module], adapter: Adapter, with_assembly: bool) -> list[Module]:
    modules: dict[object, Module] = {}
    for item in items:
        if isinstance(item, Module):
            found = [item._replace(command=adapter.adapted(item.command.words, item.command.directory))]
        else:
            found = _read(Path(item), adapter)
        for module in found:
            command = module.command.without_outputs()
            if with_assembly or not module.source.endswith(_ASSEMBLY):
                # A build that compiles one file twice alike would otherwise weigh it twice.
                modules.setdefault((command.directory, command.words), module._replace(command=command))
    if not modules:
        raise SpecError("the corpus has no source file, .ll or .bc file to compile")
    adapter.report()
    return named_apart(list(modules.values()))


def modules_of(command: Driver) -> list[Module]:
    """One for each source. A precompiled header or a link step has none."""
    sources = command.sources if command.generates_code() else []
    if not command.sources and command.has("-c"):
        sources = [word for word, *_ in command.arguments if word.endswith(_ASSEMBLY) and word[0] != "-"]
    parts = [command.only(source) for source in sources]
    return [
        Module("", command.path(source), part, part.output if part.has("-o") and part.has("-c") else "")
        for source, part in zip(sources, parts, strict=True)
    ]


def _read(path: Path, adapter: Adapter) -> list[Module]:
    if path.is_dir():
        found = [path / name for name in (_DESCRIPTION, DATABASE) if (path / name).exists()]
        if not found:
            raise SpecError(
                f"{path} has neither {DATABASE} nor {_DESCRIPTION}; name the source files instead"
            )
        path = found[0]
    source = os.path.abspath(path)
    program = adapter.compiler or [_DEFAULT_COMPILER]
    if is_source_name(source):
        if not path.is_file():
            raise SpecError(f"{path}: no such file")
        return [Module("", source, adapter.adapted([*program, source], os.getcwd()))]
    if path.suffix.lower() in (".h", ".hpp", ".s", ".o", ".a"):
        raise SpecError(f"{path} is not a file that the optimiser compiles")
    content, folder = read_json(path, _MAX_CORPUS_BYTES), Path(source).parent
    try:
        if isinstance(content, dict) and "modules" in content:
            return list(_described_modules(content, folder, program, adapter))
        return list(_database_modules(content, folder, adapter))
    except SpecError as error:
        raise SpecError(f"{path}: {error}") from None


def _database_modules(content: object, folder: Path, adapter: Adapter) -> Iterator[Module]:
    if not isinstance(content, list):
        raise SpecError(
            f'expected an array of compile commands, or an object with "modules", not {content!r:.80}'
        )
    for index, entry in enumerate(content):
        try:
            yield from _entry_modules(entry, folder, adapter)
        except SpecError as error:
            raise SpecError(f"entry {index}: {error}") from None


def _entry_modules(entry: object, folder: Path, adapter: Adapter) -> list[Module]:
    if not isinstance(entry, dict) or not entry.keys() & {"arguments", "command"}:
        raise SpecError(
            f'expected an object with "directory", and "arguments" or "command", not {entry!r:.200}'
        )
    if entry.get("arguments") is not None:
        words = _strings(entry, "arguments")
    else:
        words = split_words(_string(entry, "command"), '"command"')
    command = adapter.adapted(words, os.path.normpath(folder / _string(entry, "directory")))
    modules, named = modules_of(command), entry.get("file")
    names = {os.path.basename(word) for word, *_ in command.arguments}
    if (
        not modules
        and isinstance(named, str)
        and is_source_name(named)
        and os.path.basename(named) not in names
    ):
        raise SpecError(f'the command does not name its "file", {named!r}: {command!r:.200}')
    return modules


def _described_modules(
    description: dict[str, Any], folder: Path, program: list[str], adapter: Adapter
) -> Iterator[Module]:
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
        command = adapter.adapted([*program, *words, "-x", "ir", f"{base}.bc"], str(folder))
        filled = [
            word.replace("{context.module_full_path}", f"{base}.bc").replace(
                "{context.thinlto_full_path}", f"{base}.thinlto.bc"
            )
            for word in command.words[len(command.program) :]
        ]
        yield Module(name, f"{base}.bc", command.replacing([tuple(filled)]))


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
    except KeyError, TypeError, ValueError:
        given = f"{fields[key]!r:.80}" if key in fields else "missing"
        raise SpecError(f'"{key}" is {given}; allowed: a string') from None


def _strings(fields: dict[str, Any], key: str) -> list[str]:
    try:
        return list(map(_as_the_system_spells, fields[key] if isinstance(fields[key], list) else [None]))
    except TypeError, ValueError:
        raise SpecError(f'"{key}" is {fields[key]!r:.80}; allowed: a list of strings') from None


def _as_the_system_spells(text: Any) -> str:
    """The compiler must get the file's own bytes, whatever the locale."""
    if "\0" in text:
        raise ValueError
    return os.fsdecode(str.encode(text))


def named_apart(modules: list[Module]) -> list[Module]:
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
