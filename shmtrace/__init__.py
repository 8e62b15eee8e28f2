"""A tracer for Python programs made of many processes."""

from shmtrace.errors import Busy, Error

__all__ = ["Busy", "Error"]
