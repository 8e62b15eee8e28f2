"""Each task is a few microseconds of work. With --fixed, a task is a chunk of 2,000 of them."""

import sys
from concurrent.futures import ProcessPoolExecutor


def digit_sum(number):
    return sum(map(int, str(number**40)))


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as executor:
        print(sum(executor.map(digit_sum, range(8000), chunksize=2000 if "--fixed" in sys.argv else 1)))
