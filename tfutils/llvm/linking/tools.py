"""How this package starts a process, and where it finds LLVM's tools."""

import os
import shutil
from collections.abc import Callable, Sequence

from tfutils.errors import CompilerError

# Takes words and a directory, gives standard output, and raises CompilerError on failure.
Run = Callable[[Sequence[str], str | None], str]


def llvm_tool(name: str, compiler: str) -> str:
    home = os.path.dirname(os.path.realpath(shutil.which(compiler) or "/"))
    tool = shutil.which(name, path=os.pathsep.join([home, *os.get_exec_path()]))
    if tool is None:
        raise CompilerError(
            f"{name} is neither beside {compiler} nor on PATH; install LLVM's tools (on Debian, llvm-22)"
        )
    return tool
