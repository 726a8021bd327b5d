"""Episodes of logged decisions: making them, and reading and writing them in every format of the field."""

from tfutils.logging.dataset import as_dataset
from tfutils.logging.episode import Episode
from tfutils.logging.formats import FORMATS
from tfutils.logging.reading import read_log, split_log
from tfutils.logging.recording.logger import Logger
from tfutils.logging.writing import LogWriter, write_log

__all__ = ["FORMATS", "Episode", "LogWriter", "Logger", "as_dataset", "read_log", "split_log", "write_log"]
