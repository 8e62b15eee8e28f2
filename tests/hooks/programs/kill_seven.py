"""Task 7 of 20 is killed once 8 and 9 are running on the other two workers. Prints the victim's pid.

Arguments: the kind of pool, and the start method.
"""

import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor


def wait_until_begun(*items):
    while not all(os.path.exists(f"begun-{item}") for item in items):
        time.sleep(0.005)


def work(item):
    open(f"begun-{item}", "w").close()
    if item == 7:
        wait_until_begun(8, 9)
        print(os.getpid(), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    if item > 7:
        time.sleep(600)


if __name__ == "__main__":
    kind, method = sys.argv[1:]
    if kind == "Pool":
        with multiprocessing.get_context(method).Pool(3) as pool:
            pool.map_async(work, range(20), 1)  # would never end
            wait_until_begun(10)  # by the victim's successor
    elif kind == "ProcessPoolExecutor":
        with ProcessPoolExecutor(3, multiprocessing.get_context(method)) as executor:
            futures = [executor.submit(work, item) for item in range(20)]
            # An executor does not watch a worker that it has only just started, until something wakes it.
            wait_until_begun(7, 8, 9)
        futures[7].result()
    else:
        import joblib

        joblib.Parallel(3, batch_size=1, pre_dispatch="all")(joblib.delayed(work)(item) for item in range(20))
