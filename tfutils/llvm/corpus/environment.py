"""A Gymnasium environment whose episode is one compilation."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import CompilerError
from tfutils.llvm.corpus.building.builds import PLAIN, Failure, Outcome, Settings, measured
from tfutils.llvm.corpus.building.plans import object_in
from tfutils.llvm.corpus.building.runner import Runner
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.corpus.measures import Measure, require_measure, reward, total
from tfutils.llvm.drivers import driver_for
from tfutils.llvm.hosting.advisors import INLINER, advisor_named
from tfutils.llvm.hosting.channel import Compilation
from tfutils.llvm.hosting.host import HostOptions
from tfutils.llvm.hosting.probe import explaining_silence
from tfutils.llvm.hosting.protocol import IllegalReplyError
from tfutils.llvm.process.command import Word
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.specs import TensorSpec

try:
    import gymnasium
    from gymnasium import spaces
except ImportError:
    raise ImportError("CompilerEnv needs Gymnasium: pip install gymnasium") from None

Features = dict[str, NDArray[Any]]

ILLEGAL_ACTION_REWARD = -1.0


class CompilerEnv(gymnasium.Env[Features, Any]):
    """Each step answers one question. The last has ml-compiler-opt's reward against the plain build.

    The object goes to a scratch folder. An illegal action never reaches the compiler: it ends the episode,
    with a reward of -1 and the reason in `info["error"]`.
    """

    def __init__(
        self,
        command: Iterable[Word] | Module,
        advisor: str = INLINER.name,
        *,
        measure: Measure | None = None,
        timeout: float | None = None,
        max_decisions: int | None = None,
        cwd: Word | None = None,
    ) -> None:
        self._advisor = advisor_named(advisor)
        require_measure(self._advisor, measure)
        if not isinstance(command, Module):
            driver = driver_for(command, cwd)
            source = driver.path([*driver.sources, "-"][0])
            command = Module(source, source, driver.without_outputs())
        self._settings = Settings(HostOptions(timeout, max_decisions), measure)
        with ThreadPoolExecutor(1) as thread, Runner(self._settings, jobs=1, executor=thread) as runner:
            [(_, outcomes)] = runner.build([command], [PLAIN])
            self._baseline = _value(outcomes[PLAIN])
            # An episode cannot be built again, so a measure gets the real command's object from the start.
            self._plan = (
                runner.checked_plan(command) if measure is None else runner.checked_plan(command).whole()
            )
        self._episode = contextlib.ExitStack()
        self._compilation: Compilation | None = None
        try:
            self._start()  # only the real command tells the features: flags can change them
        finally:
            self.close()
        features: Any = spaces.Dict({spec.name: _box(spec) for spec in self._header.features})
        self.observation_space = features
        if (limit := self._advisor.reply_limit) is None:
            self.action_space = spaces.Discrete(len(self.action_masks()))
        else:
            self.action_space = spaces.Box(0, np.nextafter(np.float32(limit), np.float32(0)), (1,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Features, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        info = self._where(self._start())
        return self._features(), info

    def step(self, action: Any) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        if (compilation := self._compilation) is None:
            raise gymnasium.error.ResetNeeded("there is no compilation to step; call reset()")
        record = None
        try:
            compilation.reply(action)
            if (record := compilation.observe()) is not None:
                self._record = record
                return self._features(), 0.0, False, False, self._where(compilation)
            compiler = self._plan.module.command.program[-1]
            value = _value(measured(object_in(self._scratch), compiler, self._settings, self._scratch))
            info = {"measurement": value, "baseline": self._baseline}
            return self._features(), reward(value, self._baseline), True, False, info
        except IllegalReplyError as error:
            return self._features(), ILLEGAL_ACTION_REWARD, True, False, {"error": str(error)}
        finally:
            if record is None:
                self.close()

    def action_masks(self) -> NDArray[np.int8]:
        """1 for each legal action, as `action_space.sample(mask)` takes it. Priorities have none."""
        return np.array(self._advisor.legal_choices(self._features()), np.int8)

    def close(self) -> None:
        self._compilation = None
        self._episode.close()

    def _start(self) -> Compilation:
        self._scratch = self._episode.enter_context(Supervisor())
        options = self._settings.options
        command = self._plan.command(self._scratch, options.timeout)
        compilation = self._episode.enter_context(
            Compilation(command, self._advisor, max_decisions=options.max_decisions, timeout=options.timeout)
        )
        with explaining_silence(compilation, command):
            record = compilation.observe()
        if record is None or compilation.header is None:
            raise CompilerError(
                f"`{self._plan.module.command}` asks the {self._advisor.name} advisor nothing"
            )
        self._compilation, self._header, self._record = compilation, compilation.header, record
        return compilation

    def _features(self) -> Features:
        record = np.ndarray((), self._header.record_dtype, self._record)
        return {spec.name: record[spec.name].copy() for spec in self._header.features}

    def _where(self, compilation: Compilation) -> dict[str, Any]:
        return {"context": compilation.context, "event": compilation.event}


def _value(outcome: Outcome | Failure) -> float:
    if isinstance(outcome, Failure):
        raise CompilerError(outcome.message)
    if outcome.measurement is None:
        raise CompilerError(
            "the output is bitcode, which has no size to reward; for clang, add the flag -fno-lto"
        )
    return total(outcome.measurement)


class _Reals(spaces.Box):
    """LLVM does send NaN. A policy meets it in a real build, so it must meet it in training."""

    def contains(self, x: Any) -> bool:
        return super().contains(np.nan_to_num(x) if isinstance(x, np.ndarray) else x)


def _box(spec: TensorSpec) -> spaces.Box:
    if spec.dtype.kind == "f":
        return _Reals(-np.inf, np.inf, spec.shape, spec.dtype.type)
    return spaces.Box(np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max, spec.shape, spec.dtype.type)
