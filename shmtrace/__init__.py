"""A tracer for Python programs made of many processes."""

from shmtrace._native.writer import (
    active,
    activity_end,
    activity_start,
    complete,
    counter,
    flow_in,
    flow_out,
    get_level,
    instant,
    set_process_name,
    set_thread_name,
    span,
    step,
)
from shmtrace.channel.own import set_level, use_channel
from shmtrace.errors import Busy, Error

# A program that only records pays for none of these.
_LAZY = {
    "Recorder": "shmtrace.collector.recorder",
    "Trace": "shmtrace.trace",
    "instrument": "shmtrace.hooks",
    "load": "shmtrace.trace",
    "merge": "shmtrace.trace",
    "traced": "shmtrace._traced",
}

TYPE_CHECKING = False  # typing takes longer to import than all of this
if TYPE_CHECKING:
    from shmtrace._traced import traced
    from shmtrace.collector.recorder import Recorder
    from shmtrace.hooks import instrument
    from shmtrace.trace import Trace, load, merge
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'shmtrace' has no attribute {name!r}")
        globals()[name] = getattr(__import__(_LAZY[name], fromlist=[name]), name)
        return globals()[name]


del TYPE_CHECKING


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "Busy",
    "Error",
    "Recorder",
    "Trace",
    "active",
    "activity_end",
    "activity_start",
    "complete",
    "counter",
    "flow_in",
    "flow_out",
    "get_level",
    "instant",
    "instrument",
    "load",
    "merge",
    "set_level",
    "set_process_name",
    "set_thread_name",
    "span",
    "step",
    "traced",
    "use_channel",
]
