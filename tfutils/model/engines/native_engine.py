"""Runs a compiled model."""

import random
from array import array
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tfutils.model.columns import column_offsets
from tfutils.model.engines.engine import Validity
from tfutils.model.engines.forks import branch_seed, watched
from tfutils.model.engines.native_model import NativeModel
from tfutils.model.inputs import Inputs
from tfutils.model.result import Result, output_positions
from tfutils.native.runtime import LoadedProgram, Machine


class NativeEngine:
    is_stateful = has_changed_state = False

    def __init__(self, model: NativeModel, inputs: Inputs, validity: Validity, seed: int | None) -> None:
        interface, messages = model.interface, model.fault_messages

        def on_fault(status: int, event: int | None) -> NoReturn:
            validity.check()
            validity.fail(messages[status - 1] if event is None else f"event {event}: {messages[status - 1]}")

        self.program, self._inputs = model.program, inputs
        self._layout: object = None  # of the last records
        self._names: object = None
        self._machine: Machine = Machine(
            LoadedProgram(model.program),
            inputs.record,
            [(port.dtype, port.logged_spec.spec.shape) for port in interface.outputs],
            (vars(Result)["_arrays"], vars(Result)["_positions"]),
            output_positions(interface.outputs),
            on_fault,
        )
        self.evaluate, self.decider = self._machine.evaluate, self._machine.decider
        self.forks = 0
        if interface.is_sampling:
            self.reseed(seed)
            watched.add(self)

    def evaluate_rows(self, columns: Mapping[str, NDArray[Any]], count: int) -> list[NDArray[Any]]:
        return self._machine.evaluate_rows([columns[name] for name in self.program.columns], count)

    def evaluate_records(self, records: NDArray[np.void]) -> list[NDArray[Any]] | None:
        """Reads them where they lie, which spares a view and a check for each column. None if it cannot."""
        layout = records.dtype
        if layout is not self._layout or layout.names is not self._names:  # names can be set in place
            found = column_offsets(self._inputs, layout)
            self._offsets = array(
                "q", map(found.__getitem__, self.program.columns) if found else []
            ).tobytes()
            self._layout, self._names = layout, layout.names
        return self._machine.evaluate_records(records, self._offsets) if self._offsets else None

    def reseed(self, seed: int | None) -> None:
        self.forks = 0
        self._machine.next_key = random.Random(seed).getrandbits(64)

    def reset(self) -> None:
        """A model with state is never compiled."""

    def close(self) -> None:
        self._machine.stop()

    def branch_off(self) -> None:
        self._machine.next_key = branch_seed(self._machine.next_key, self.forks)
