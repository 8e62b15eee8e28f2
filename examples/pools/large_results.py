"""Every task returns all its rows, and the parent only adds them up. With --fixed, the workers do."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor

ROWS = [(row, float(row)) for row in range(150_000)]


def load(part):
    time.sleep(0.01)
    return ROWS


def total(rows):
    return rows[-1][1] * len(rows) / 2


def load_and_total(part):
    return total(load(part))


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as executor:
        if "--fixed" in sys.argv:
            print(sum(executor.map(load_and_total, range(40))))
        else:
            print(sum(map(total, executor.map(load, range(40)))))
