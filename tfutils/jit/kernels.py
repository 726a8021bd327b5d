"""Python functions as machine code.

A `@kernel` is compiled the first time that it is ever called. Its object code goes into the compile cache,
from which later processes load it.

A kernel takes integers and buffers, and returns an integer. It sees a buffer as its address, and reaches
memory only through `tfutils.jit.primitives`, so it must check every bound itself. It may use global
integers, `range`, `min`, `max` and `abs`, and call `@helper` functions, which take integers and return one,
or a tuple of them if their annotation says so. It cannot allocate or raise. It runs without the GIL.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.jit import cache

Argument = int | bytes | bytearray | memoryview | NDArray[Any]


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a function that kernels call. It is compiled with them; Python cannot run it."""
    function.is_kernel_helper = True  # type: ignore[attr-defined]
    return function


def address_of(buffer: bytes | bytearray | memoryview | NDArray[Any]) -> int:
    """Where a buffer's first byte is. The caller keeps the buffer alive."""
    array = buffer if isinstance(buffer, np.ndarray) else np.frombuffer(buffer, np.uint8)
    return array.ctypes.data


class Kernel:
    def __init__(self, function: Callable[..., int]) -> None:
        self.function: Any = function
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: Argument) -> int:
        """Arrays must be contiguous, unless the kernel is told their strides."""
        result: int = self._native(
            *[item if isinstance(item, (int, bytes)) else address_of(item) for item in arguments]
        )
        return result

    @cached_property
    def _native(self) -> Any:
        from tfutils.jit import machine

        target = machine.host_target()
        paths = set(Path(__file__).parent.glob("*.py"))
        constants = _dependencies(self.function, paths, set())
        sources = [path.read_bytes() for path in sorted(paths)]
        key = cache.cache_key(["kernel", self.function.__qualname__, target.identity, *constants, *sources])
        code: bytes | memoryview | None = cache.load(key)
        if code is None:
            with cache.building(key):
                code = cache.load(key)
                if code is None:
                    from tfutils.jit.kernel_compiler import kernel_ir

                    code = machine.compile_object(kernel_ir(self.function), target)
                    cache.store(key, code)
        loaded = machine.LoadedObject(bytes(code))
        parameters = [ctypes.c_void_p] * self.function.__code__.co_argcount
        native: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *parameters)(loaded.address(machine.ENTRY_NAME))
        native.owner = loaded
        return native


kernel = Kernel


def _dependencies(function: FunctionType, paths: set[Path], seen: set[FunctionType]) -> list[str]:
    """Adds the files whose source goes into a kernel, and returns the constants that do."""
    seen.add(function)
    paths.add(Path(function.__code__.co_filename))
    constants = [function.__module__]
    for name in function.__code__.co_names:
        value: Any = function.__globals__.get(name)
        if isinstance(value, int | float | bytes | tuple):
            constants.append(f"{name}={value!r}")
        elif hasattr(value, "is_kernel_primitive"):
            paths.add(Path(str(sys.modules[value.__module__].__file__)))
        elif hasattr(value, "is_kernel_helper") and value not in seen:
            constants += _dependencies(value, paths, seen)
    return constants
