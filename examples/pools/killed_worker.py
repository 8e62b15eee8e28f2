"""Task 7 is killed, as the kernel would kill it for want of memory. Python's own message names no task."""

import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor


def work(item):
    if item == 7:
        time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.2)
    return item


if __name__ == "__main__":
    with ProcessPoolExecutor(3) as executor:
        print(list(executor.map(work, range(20))))
