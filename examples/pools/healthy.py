"""Nothing is wrong: many tasks of a good size, and little data."""

import time
from multiprocessing import Pool


def work(item):
    time.sleep(0.05)
    return item * item


if __name__ == "__main__":
    with Pool(2) as pool:
        print(sum(pool.map(work, range(64))))
