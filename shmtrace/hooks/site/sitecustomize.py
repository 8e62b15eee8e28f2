"""Steps aside for the `sitecustomize` that Python would have run, then instruments the process.

Any Python that a traced program starts runs this file, so it is written for every version, with or without shmtrace.
"""

import os
import sys

_HELPERS = ("multiprocessing.resource_tracker", "loky.backend.resource_tracker")


def _is_part_of_the_program():
    # type: () -> bool
    words = getattr(sys, "orig_argv", None)
    if not words:
        return False
    is_ours = os.path.basename("".join(words[1:2])) == "shmtrace" or words[1:3] == ["-m", "shmtrace"]
    return not is_ours and not any(helper + " import main" in word for word in words for helper in _HELPERS)


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to
    try:
        __import__(ours.__name__)  # where there is none, `site` expects this ImportError
    finally:
        if _is_part_of_the_program():
            try:
                from shmtrace.hooks import instrument
            except ImportError:
                pass
            else:
                instrument()


if __name__ == "sitecustomize":
    _start()
