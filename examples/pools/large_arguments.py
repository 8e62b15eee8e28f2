"""Every task carries the same table of 3 MB. With --fixed, each worker is given it once."""

import sys
import time
from functools import partial
from multiprocessing import Pool

shared = {}


def score(table, key):
    time.sleep(0.01)
    return len(table[key])


def keep(table):
    shared.update(table)


def score_shared(key):
    return score(shared, key)


if __name__ == "__main__":
    table = {key: f"{key:>100}" for key in range(30_000)}
    if "--fixed" in sys.argv:
        with Pool(2, initializer=keep, initargs=(table,)) as pool:
            print(sum(pool.imap(score_shared, range(100))))
    else:
        with Pool(2) as pool:
            print(sum(pool.imap(partial(score, table), range(100))))
