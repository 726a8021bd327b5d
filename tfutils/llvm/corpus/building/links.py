"""The size of a whole program, from its objects: by its link, or else by an estimate."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tfutils.errors import CompilerError
from tfutils.llvm.corpus.building.builds import Failure, Models, Outcome, Settings, Variant, attempt, measured
from tfutils.llvm.corpus.target import Target
from tfutils.llvm.drivers import driver_for, split_program
from tfutils.llvm.drivers.lto import lto_kinds
from tfutils.llvm.linking.costs import function_costs
from tfutils.llvm.linking.estimate import estimate
from tfutils.llvm.linking.steps import OBJECTS, OUTPUT, BuildStep, relocated
from tfutils.llvm.linking.tools import llvm_tool
from tfutils.llvm.process.command import Command
from tfutils.llvm.process.supervisor import Supervisor

LINK = "the link"  # in place of a module's name


def link_program(
    target: Target, objects: Mapping[str, Path], variant: Variant, settings: Settings, models: Models
) -> Outcome | Failure:
    """`objects` are by each module's `output`. An LTO link is hosted as `tfutils run` would host it."""
    with Supervisor() as scratch:
        return attempt(lambda: _link(target, objects, variant, settings, models, scratch), LINK, variant)


def _link(
    target: Target,
    objects: Mapping[str, Path],
    variant: Variant,
    settings: Settings,
    models: Models,
    scratch: Supervisor,
) -> Outcome:
    has_bitcode = bool(lto_kinds(map(str, objects.values())))
    if not target.steps and not has_bitcode:
        size = estimate(list(objects.values()), target.compiler, scratch.run_words)
        return Outcome(size.total, size)
    steps = target.steps or [_stand_in(target, objects, scratch)]
    *archives, last = relocated(steps, objects, Path(scratch.folder))
    for step in archives:
        scratch.run(Command(step.words, step.directory))
    # A link that is not LTO may be any program.
    command = driver_for(last.words, last.directory) if has_bitcode or split_program(last.words)[0] else None
    hosted = None
    if variant.advisor is not None and command is not None and command.may_ask():
        hosted = variant.run(command, LINK, settings.options, models)
    else:
        scratch.run(Command(last.words, last.directory), settings.options.timeout)
    if not Path(last.output).is_file():
        raise CompilerError(f"the link succeeded, but did not write {OUTPUT}")
    outcome = measured(Path(last.output), target.compiler, settings, scratch)
    if settings.itemises and settings.measure is None:
        outcome = replace(
            outcome,
            costs=function_costs(
                Path(last.output), list(objects.values()), target.compiler, scratch.run_words
            ),
        )
    return replace(outcome, decisions=hosted.decisions, episodes=hosted.episodes) if hosted else outcome


def _stand_in(target: Target, objects: Mapping[str, Path], scratch: Supervisor) -> BuildStep:
    """Under LTO only a link makes code. This one starts from `main`, or else from all that is defined."""
    listing = Path(scratch.folder, "objects")
    listing.write_text("\n".join(f'"{path}"' for path in objects.values()))
    symbols = scratch.run_words([llvm_tool("llvm-nm", target.compiler), "--extern-only", f"@{listing}"], None)
    roots = re.findall(r"^\S+ [TDBR] (\S+)$", symbols, re.MULTILINE)
    roots = ["main"] if roots.count("main") == 1 else roots
    listing.write_text("\n".join(f"--undefined={root}" for root in roots))
    command = target.modules[0].command
    flags = [word for item in command.arguments if re.match("-[fmO]|--?target", item[0]) for word in item]
    linking = [
        "--gc-sections",
        "--unresolved-symbols=ignore-all",
        "--allow-multiple-definition",
        f"@{listing}",
    ]
    words = [*command.program, *flags, "-w", "-fuse-ld=lld", "-nostdlib", OBJECTS, "-o", OUTPUT]
    return BuildStep((*words, *(f"-Wl,{flag}" for flag in linking)), command.path("."), "/a.out")
