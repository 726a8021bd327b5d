"""One job of a build under `tfutils run`: its policy or replay, and its log."""

import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import Sequence
from typing import Any

from tfutils.errors import SpecError
from tfutils.llvm.drivers import Driver
from tfutils.llvm.hosting.call_sites import CALL_SITE_COLUMNS
from tfutils.llvm.hosting.host import run
from tfutils.llvm.hosting.jobs import add_dependencies, run_job
from tfutils.llvm.hosting.policies import as_decider
from tfutils.llvm.hosting.replay import Replay
from tfutils.logging import Episode, LogWriter
from tfutils.logging.writing import is_folder, output_format

_READABLE_NAME_LENGTH = 150


def launch(
    command: Driver,
    policy: Any,
    policy_files: Sequence[str],
    *,
    log: str | None,
    replay: str | None,
    format: str | None,
    overwrite: bool,
    **options: Any,
) -> int:
    """Gives the compiler's status, or dies as it did. `policy` is `loaded`; `options` are `run`'s."""
    if options["call_sites"] and log is None:
        raise SpecError("--call-sites adds columns to a log, so it needs --log")
    as_decider(policy).check_language(command)  # before any of several sources is compiled
    logs_to_folder, replays_folder = (bool(path and is_folder(path)) for path in (log, replay))
    folder_format = format or ("tfrecord" if options["call_sites"] else "log")

    def compile_one(part: Driver) -> None:
        chosen, path, files = policy, log, policy_files
        if replay is not None:
            files = [log_in_folder(replay, part, folder_format) if replays_folder else replay]
            chosen = Replay(files[0])
        if log is not None and logs_to_folder:
            os.makedirs(log, exist_ok=True)
            path = log_in_folder(log, part, folder_format)
        if path is not None:
            _refuse_existing(path, overwrite or logs_to_folder)  # a folder's log is rebuilt with its output
            check_writable(path, format, options["call_sites"])
        episodes = run(part, chosen, record=path is not None, **options)
        add_dependencies(part, files)
        if path is not None:
            _write(path, format, overwrite or logs_to_folder, episodes)

    return run_job(command.per_source() if logs_to_folder or replays_folder else [command], compile_one)


def log_in_folder(folder: str, command: Driver, format: str) -> str:
    """The file for this command's output: its full path made flat, and a hash that keeps such names apart."""
    output = os.path.join(os.path.realpath(os.path.dirname(command.output)), os.path.basename(command.output))
    flat = re.sub(r"[^A-Za-z0-9.+-]+", "_", output)[-_READABLE_NAME_LENGTH:].lstrip("_.-")
    digest = hashlib.sha256(os.fsencode(output)).hexdigest()[:12]
    _, extension = output_format(folder, format)
    return os.path.join(folder, f"{flat}-{digest}{extension}")


def check_writable(path: str, format: str | None, call_sites: bool) -> None:
    """A log that cannot be written should be found out before the work, not after it."""
    if output_format(path, format)[0] == "log" and call_sites:
        raise SpecError(
            f"{path}: LLVM's log format holds no strings, such as {', '.join(CALL_SITE_COLUMNS)}; "
            "for call sites, use a .tfrecord or another format"
        )
    folder = os.path.dirname(os.path.abspath(path))
    if path != "-" and not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise SpecError(
            f"{path} cannot be written" + "; there is no such folder" * (not os.path.isdir(folder))
        )


def _refuse_existing(path: str, overwrite: bool) -> None:
    if not overwrite and path != "-" and os.path.isfile(path):
        raise SpecError(
            f"{path} exists. Pass --overwrite, or --log FOLDER/ for one log for each output of a build"
        )


def _write(path: str, format: str | None, overwrite: bool, episodes: list[Episode]) -> None:
    """The log appears whole or not at all. Of parallel jobs that want one name, the first to end gets it."""
    with contextlib.ExitStack() as lock, LogWriter(path, format, atomic=True) as writer:
        for episode in episodes:
            writer.write(episode)
        if not overwrite and path != "-":
            lock.callback(os.close, folder := os.open(os.path.dirname(path) or ".", os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
            _refuse_existing(path, overwrite)
