"""Uses every way to give a pool a task, and prints what each item saw for itself. It never imports shmtrace.

Arguments: the kind of pool, and the start method.
"""

import json
import multiprocessing
import multiprocessing.pool
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial


def work(item, _extra=None):
    start = time.time_ns()
    time.sleep(0.002)
    return {"item": item, "pid": os.getpid(), "tid": threading.get_native_id(), "ran": [start, time.time_ns()]}


class Worker:
    def __call__(self, item):
        return work(item)

    def method(self, item):
        return work(item)


def pool_forms(pool):
    """The function's name, how many items make a task (None if it is no map), and the call."""
    seven, pairs = range(7), [(item, "extra") for item in range(7)]
    yield "work", None, lambda: [pool.apply(work, (0,))]
    yield "Worker", None, lambda: [pool.apply_async(func=Worker(), args=(0,)).get()]
    yield "work", 3, lambda: pool.map(work, seven, 3)
    yield "work", 1, lambda: pool.map(work, []) + pool.map(partial(partial(work, _extra=1)), iter(seven), 1)
    yield "Worker.method", 2, lambda: pool.map_async(Worker().method, seven, 2).get()
    yield "work", 4, lambda: pool.starmap(work, pairs, 4)
    yield "work", 7, lambda: pool.starmap_async(work, pairs, 7).get()
    for chunk in (1, 3):
        yield "work", chunk, lambda chunk=chunk: list(pool.imap(work, iter(seven), chunk))
        yield "work", chunk, lambda chunk=chunk: list(pool.imap_unordered(work, seven, chunk))


def executor_forms(executor, chunks):
    yield "work", None, lambda: [executor.submit(work, 0).result()]
    yield "Worker.method", None, lambda: [executor.submit(partial(Worker().method, item=0)).result()]
    for chunk in chunks:
        yield "work", chunk, lambda chunk=chunk: list(executor.map(work, range(7), chunksize=chunk or 1))


def joblib_forms(parallel):
    import joblib

    for _ in range(2):
        yield "work", 3, lambda: parallel(joblib.delayed(work)(item) for item in range(18))


def opened(kind, method):
    if kind == "Pool":
        return multiprocessing.get_context(method).Pool(2), pool_forms
    if kind == "ThreadPool":
        return multiprocessing.pool.ThreadPool(2), pool_forms
    if kind == "ProcessPoolExecutor":
        return ProcessPoolExecutor(2, multiprocessing.get_context(method)), partial(executor_forms, chunks=[1, 3])
    if kind == "ThreadPoolExecutor":
        return ThreadPoolExecutor(2), partial(executor_forms, chunks=[None])
    if kind == "loky":
        import loky

        return loky.get_reusable_executor(2), partial(executor_forms, chunks=[1, 3])
    import joblib

    return joblib.Parallel(2, backend=method, batch_size=3, pre_dispatch="all"), joblib_forms


if __name__ == "__main__":
    pool, forms = opened(*sys.argv[1:])
    calls = []
    with pool:
        for function, chunk, call in forms(pool):
            start = time.time_ns()
            items = sorted(call(), key=lambda result: result["item"])
            calls.append({"function": function, "chunk": chunk, "items": items, "took": [start, time.time_ns()]})
    print(json.dumps(calls))
