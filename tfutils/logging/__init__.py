"""Episodes of logged decisions: making them, and reading and writing them in every format of the field."""

from tfutils.logging.episode import Episode
from tfutils.logging.formats import FORMATS
from tfutils.logging.reading import read_log
from tfutils.logging.writing import LogWriter, write_log

__all__ = ["FORMATS", "Episode", "LogWriter", "read_log", "write_log"]
