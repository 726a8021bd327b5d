"""Makes a build's command fit another compiler, and other flags."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import cache

from tfutils.llvm.drivers import Driver, driver_for, split_program
from tfutils.llvm.drivers.clang import Clang
from tfutils.llvm.drivers.driver import Argument
from tfutils.llvm.drivers.quoting import Words, as_words, program_words
from tfutils.llvm.process.command import Command
from tfutils.notices import say_once

_UNKNOWN = re.compile(r"(?:unknown argument:?|unsupported option) '([^']+)'")
_UNKNOWN_VALUE = re.compile(r"(?:unsupported argument|invalid value) '([^']+)' (?:to option|in) '([^']+)'")
_TARGET_PREFIX = re.compile(rf"(.+)-(?:{Clang.names})(?:-[\d.]+)?")


class Adapter:
    def __init__(self, compiler: Words | None, flags: Words, drop_flags: Words) -> None:
        self.compiler = None if compiler is None else program_words(compiler, "the compiler")
        self.flags = as_words(flags, "the flags")
        self._unwanted = tuple(as_words(drop_flags, "the flags to drop"))
        self._dropped: dict[str, None] = {}
        self._unknown: dict[tuple[Argument, ...], list[Argument]] = {}

    def adapted(self, words: Sequence[str], directory: str | None) -> Driver:
        words = without_launcher(Command(words).words)
        kind, length = split_program(words)
        original = (kind or Clang)(words[:length], words[length:], directory)
        if kind is None and not original.generates_code():
            return original  # such as an assembler's command
        if self.compiler is None or tuple(self.compiler) == original.program:
            return self._without_unwanted(driver_for(words, directory)).adding(self.flags)
        command = self._without_unwanted(driver_for([*self.compiler, *words[length:]], directory))
        if isinstance(command, Clang) and isinstance(original, Clang) and not command.has("-cc1"):
            command = command.replacing([*_implied_by_name(original, command), *command.arguments])
            # Another compiler has other warnings, which -Werror would make errors.
            command = self._without_unknown(command).adding(["-w"])
        return command.adding(self.flags)

    @property
    def notes(self) -> list[str]:
        unknown = " ".join(self._dropped)
        return (
            [f"the compiler does not know these flags, so all builds go without: {unknown}"]
            if unknown
            else []
        )

    def report(self) -> None:
        for note in self.notes:
            say_once(note)

    def _without_unwanted(self, command: Driver) -> Driver:
        if not self._unwanted:
            return command
        kept, has_dropped = [], False
        for argument in command.arguments:
            is_value = has_dropped and not argument[0].startswith("-") and not _is_input(argument[0], command)
            forwarded = argument[0] in ("-mllvm", "-Xclang") and argument[1].startswith(self._unwanted)
            has_dropped = (
                argument[0].startswith(self._unwanted) and len(argument) == 1 and "=" not in argument[0]
            )
            if not (is_value or forwarded or argument[0].startswith(self._unwanted)):
                kept.append(argument)
        return command.replacing(kept)

    def _without_unknown(self, command: Clang) -> Clang:
        # Definitions and paths differ from file to file, and asking takes as long as a small compile.
        options = tuple(
            argument
            for argument in command.without_outputs().arguments
            if re.match("-(?![DUILl]|i(?:nclude|system|quote)|x|$)", argument[0])
        )
        if not shutil.which(command.words[0]):  # it may be on the workers alone
            return command
        if options not in self._unknown:
            words = command.replacing([("-###",), ("-x", "c"), (os.devnull,), *options]).words
            answer = Command(words, command.directory if os.path.isdir(command.path(".")) else None).answer()
            errors = "\n".join(line for line in answer.splitlines() if "error: " in line)
            names = set(_UNKNOWN.findall(errors))
            names |= {
                option if value in option else option + value
                for value, option in _UNKNOWN_VALUE.findall(errors)
            }
            self._unknown[options] = [
                option for option in options if {option[0], option[0].partition("=")[0] + "="} & names
            ]
            self._dropped |= dict.fromkeys(map(" ".join, self._unknown[options]))
        return command.replacing(item for item in command.arguments if item not in self._unknown[options])


def without_launcher(words: tuple[str, ...]) -> tuple[str, ...]:
    """A build may be set up to run a policy already. The plain build is the one without it."""
    is_ours = "run" in words and "--" in words and "tfutils" in words[words.index("run") - 1]
    return words[words.index("--") + 1 :] if is_ours else words


def _is_input(word: str, command: Driver) -> bool:
    return word in command.sources or re.search(r"\.(?:[oasS]|so)$", word) is not None


def _implied_by_name(original: Clang, swapped: Clang) -> list[Argument]:
    """The language and the target, which a compiler takes from its own name."""
    old, new = (os.path.basename(command.program[-1]) for command in (original, swapped))
    flags: list[Argument] = []
    if ("++" in old) != ("++" in new) and split_program(original.program)[0]:
        flags.append(("--driver-mode=g++" if "++" in old else "--driver-mode=gcc",))
    if (prefix := _TARGET_PREFIX.fullmatch(old)) and not _TARGET_PREFIX.fullmatch(new):
        flags.append((f"--target={_target_of(original.program[-1]) or prefix[1]}",))
    return flags


@cache
def _target_of(compiler: str) -> str:
    """A prefix need not be a target, as in `musl-gcc`."""
    answer = Command([compiler, "-dumpmachine"]).answer().strip() if shutil.which(compiler) else ""
    return answer if re.fullmatch(r"[\w.-]+", answer) else ""
