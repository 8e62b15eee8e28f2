"""The errors that shmtrace raises. Each message is one line that names the cause and the remedy."""


class Error(Exception):
    """The base of shmtrace's errors."""

    __module__ = "shmtrace"


class Busy(Error):
    """The channel is already being recorded."""

    __module__ = "shmtrace"


class NoSharedMemory(Error):
    """/dev/shm is missing, read-only or full."""
