"""`compare`: what each policy does to the linked program, beside the flags that cost nothing."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.corpus.building.builds import PLAIN, Failure, Settings
from tfutils.llvm.corpus.building.runner import NOTHING_ASKED, Runner
from tfutils.llvm.corpus.judging import THRESHOLDS, Judge
from tfutils.llvm.corpus.loading import Corpus
from tfutils.llvm.corpus.measures import Measure
from tfutils.llvm.corpus.target import load_target
from tfutils.llvm.corpus.verdicts import Comparison
from tfutils.llvm.drivers.quoting import Words
from tfutils.llvm.hosting.host import HostOptions
from tfutils.llvm.hosting.policies import Policy, loaded


def compare(
    corpus: Corpus,
    policies: Mapping[str, Policy] | Iterable[Policy] | Policy = (),
    *,
    advisor: str | None = None,
    compiler: Words | None = None,
    flags: Words = (),
    drop_flags: Words = (),
    link: Words | None = None,
    program: str | None = None,
    measure: Measure | None = None,
    baselines: bool = True,
    seed: int = 0,
    timeout: float | None = None,
    max_decisions: int | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Comparison:
    """Compares the linked size, or a `measure`. `policies` is one, several, or a mapping that names them."""
    named = [(name, loaded(policy)) for name, policy in _named(policies)]
    if not named and not baselines:
        raise SpecError("there is no policy to compare")
    adapter = Adapter(compiler, flags, drop_flags)
    # A measure gets a linked file only from those who asked for one.
    target = load_target(corpus, adapter, link, program, finds_program=measure is None)
    settings = Settings(
        HostOptions(timeout, max_decisions), None if target.steps else measure, keeps_objects=True
    )
    with Runner(settings, jobs=jobs, executor=executor, progress=progress) as runner:
        judge = Judge(runner, target, measure)
        variants = [runner.variant(name, policy, advisor, seed) for name, policy in named]
        runner.check_compilers(target.modules, variants)
        runner.check_levels(target.modules, adapter.flags)
        builds = judge.build([PLAIN, *variants, *(THRESHOLDS if baselines else ())])
        plain = builds[PLAIN]
        results = [
            judge.result(variant, plain, builds[variant], getattr(policy, "digest", None))
            for variant, (_, policy) in zip(variants, named, strict=True)
        ]
        order = {module.name: index for index, module in enumerate(target.modules)}
        failures: list[Failure] = [
            failure
            for variant in (PLAIN, *variants)
            for failure in sorted(
                builds[variant].failures, key=lambda item: order.get(item.module, len(order))
            )
        ]
        if results and not failures and not any(result.decisions for result in results):
            raise CompilerError(NOTHING_ASKED)
        free = judge.baselines(builds) if baselines and plain.whole else []
        setup = judge.setup(plain, variants)
    setup.notes.extend(adapter.notes)
    return Comparison(judge.measure_name, results, failures, free, setup)


def _named(policies: Any) -> list[tuple[str, Policy]]:
    if isinstance(policies, Mapping):
        return [(str(name), policy) for name, policy in policies.items()]
    several = isinstance(policies, Iterable) and not isinstance(policies, str)
    return [(_name(policy), policy) for policy in (policies if several else [policies])]


def _name(policy: Any) -> str:
    if isinstance(policy, str | os.PathLike):
        return str(policy)
    if policy is None:
        return "heuristic"
    return str(getattr(policy, "path", None) or getattr(policy, "__name__", type(policy).__name__))
