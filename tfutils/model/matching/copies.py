"""A private copy of the files that were loaded, for readers that take only a path."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tfutils.errors import ModelError, SpecError
from tfutils.model.folder import ModelFiles


@contextmanager
def copy_of(files: ModelFiles, names: Iterable[str], *, keep: bool = False) -> Iterator[Path]:
    with ExitStack() as cleanup:
        try:
            copy = Path(tempfile.mkdtemp(prefix="tfutils-model-"))
            cleanup.callback(remove_copy, copy, os.getpid())
            for name in files.keys() & names:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_bytes(files[name])
            yield copy
        except OSError as error:
            raise ModelError(f"{files.folder}: loading it needs a copy in TMPDIR: {error}") from error
        except (ModelError, SpecError) as error:
            error.args = (str(error).replace(str(copy), str(files.folder)),)
            raise
        if keep:
            cleanup.pop_all()


def remove_copy(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's copy alone
        shutil.rmtree(folder, ignore_errors=True)
