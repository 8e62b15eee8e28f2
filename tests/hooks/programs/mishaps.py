"""Things that go wrong in pools. What it prints must be the same traced and untraced.

Arguments: the name of a function below, and the start method.
"""

import ctypes
import dataclasses
import gc
import multiprocessing
import multiprocessing.connection
import multiprocessing.pool
import os
import re
import signal
import sys
import threading
import time
import traceback
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    pass


class Unpicklable:
    def __reduce__(self):
        raise RuntimeError("will not pickle")


class Nosy:
    """Says so if anything looks at it more closely than a pool does."""

    def __call__(self):
        return "called"

    def __getattr__(self, name):
        if not name.startswith("__") or name in ("__name__", "__qualname__"):
            print("asked for", name, flush=True)
        raise AttributeError(name)

    def __repr__(self):
        print("asked for its repr", flush=True)
        return "Nosy"


def fail():
    raise ValueError("from the task")


def stuck_in_c():
    open("stuck", "w").close()
    ctypes.PyDLL(None).sleep(600)  # holds the GIL, and runs no Python handler


def sleep_once_begun():
    open("begun", "w").close()
    time.sleep(600)


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.005)


def show(call, *args):
    try:
        print(call(*args), flush=True)
    except BaseException:
        print(re.sub(r"0x[0-9a-f]+", "ADDRESS", traceback.format_exc()), flush=True)


def outcome(future):
    future.exception()  # `result` raises from another line if it has to wait
    return future.result()


CALLS = [(abs, -1), (fail,), (abs, Unpicklable()), (Unpicklable,), (Nosy(),), (abs, -2)]


def errors_in_a_pool(context):
    with context.Pool(1) as pool:
        for function, *args in CALLS:
            show(pool.apply, function, args)
        show(list, pool.imap(abs, (1 // number for number in (1, 0))))
        show(pool.map, abs, 5)
        show(pool.apply_async)
    show(pool.apply, abs, (1,))
    show(context.Pool, 0)


def errors_in_an_executor(context):
    with ProcessPoolExecutor(1, context) as executor:
        for call in CALLS:
            show(outcome, executor.submit(*call))
        show(outcome, executor.submit(dict, self=1, fn=2, executor=3))
    show(executor.submit, abs, 1)
    show(ProcessPoolExecutor, 0)


def errors_in_threads(_):
    with ThreadPoolExecutor(1) as executor, multiprocessing.pool.ThreadPool(1) as pool:
        for call in [(fail,), (Nosy(),)]:
            show(outcome, executor.submit(*call))
            show(pool.apply, *call)
        show(outcome, executor.submit(sys.exit, 3))


def frozen_error(context):
    def items():
        raise FrozenError
        yield

    with context.Pool(1) as pool:
        show(pool.map, abs, items())


def failing_process(context):
    for target, args in ((fail, ()), (sys.exit, (3,)), (os._exit, (4,))):
        process = context.Process(target=target, args=args)
        process.start()
        process.join()
        print(process.exitcode, flush=True)
    show(process.start)
    sys.exit(5)


def leaving_a_stuck_worker(context):
    with context.Pool(1) as pool:
        pool.apply_async(stuck_in_c)
        wait_for("stuck")
        worker = multiprocessing.active_children()[0]
    print(worker.exitcode)


def nothing_is_kept_alive(context):
    gc.disable()
    descriptors = []
    for _ in range(3):
        with context.Pool(1) as pool, ProcessPoolExecutor(1, context) as executor, ThreadPoolExecutor(1) as threads:
            argument = set()
            (
                pool.apply(len, (argument,)),
                executor.submit(len, argument).result(),
                threads.submit(len, argument).result(),
            )
        references = [weakref.ref(each) for each in (pool, executor, threads, argument)]
        del pool, executor, threads, argument
        print([reference() is None for reference in references])
        descriptors.append(len(os.listdir("/proc/self/fd")))
    print(descriptors[2] - descriptors[1], threading.active_count(), signal.getsignal(signal.SIGTERM))


def interrupted(context):
    """As Ctrl-C does: the worker's traceback first, then the parent's."""

    def interrupt():
        wait_for("begun")
        worker = multiprocessing.active_children()[0]
        while any("State:\tS" not in Path(f"/proc/{pid}/status").read_text() for pid in (worker.pid, os.getpid())):
            time.sleep(0.005)
        os.kill(worker.pid, signal.SIGINT)
        while os.path.exists(f"/proc/{worker.pid}"):
            time.sleep(0.005)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with context.Pool(1, signal.signal, (signal.SIGINT, signal.default_int_handler)) as pool:
        threading.Thread(target=interrupt, daemon=True).start()
        pool.apply(sleep_once_begun)


def interrupted_in_a_collection(_):
    """A signal that comes during a garbage collection must not be spent inside a callback of ours."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    garbage = [[number] for number in range(1_000_000)]
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        for _ in range(100):
            gc.collect()
    except KeyboardInterrupt:
        print("interrupted", len(garbage))


def collections_inside_queues(context):
    """The hooks run copies of the queues' methods, which must outlive a garbage collection in mid-call."""

    def collecting(method):
        def wrapped(*args):
            gc.collect()
            return method(*args)

        return wrapped

    connection = multiprocessing.connection.Connection
    for owner, name in (threading.Thread, "start"), (connection, "_check_closed"):
        setattr(owner, name, collecting(getattr(owner, name)))
    with context.Pool(1) as pool:
        print(pool.map(abs, [-1, -2], 1))
    with ProcessPoolExecutor(1, context) as executor:
        print(list(executor.map(abs, [-3, -4])))


if __name__ == "__main__":
    globals()[sys.argv[1]](multiprocessing.get_context(sys.argv[2]))
