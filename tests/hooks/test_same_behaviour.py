import pytest

from tests.hooks.running import METHODS, PROGRAMS, traced, untraced

CASES = [
    *((name, method) for name in ("errors_in_a_pool", "errors_in_an_executor", "interrupted") for method in METHODS),
    *((name, "spawn") for name in ("failing_process", "leaving_a_stuck_worker", "nothing_is_kept_alive")),
    *((name, "fork") for name in ("errors_in_threads", "frozen_error", "interrupted_in_a_collection")),
    ("collections_inside_queues", "fork"),
]


@pytest.mark.parametrize(("mishap", "method"), CASES)
def test_output_tracebacks_and_status_are_the_same_traced(tmp_path, mishap, method):
    arguments = PROGRAMS / "mishaps.py", mishap, method
    plain, run = untraced(tmp_path, *arguments), traced(tmp_path, *arguments, status=None)
    assert plain.stdout or "KeyboardInterrupt" in plain.stderr
    assert (run.stdout, run.stderr, run.status) == (plain.stdout, plain.stderr, plain.status)
    assert len(run.trace.select(category="shmtrace", kind="span"))
    assert run.summary["notes"] == []


@pytest.mark.parametrize("mishap", ["errors_in_a_pool", "errors_in_an_executor"])
def test_tracebacks_are_the_same_at_level_0(tmp_path, mishap):
    arguments = PROGRAMS / "mishaps.py", mishap, "fork"
    assert traced(tmp_path, *arguments, options=["--level", "0"]).stdout == untraced(tmp_path, *arguments).stdout
