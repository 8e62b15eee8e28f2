"""Four workers for each core, and all of them compute. With --fixed, one for each."""

import os
import sys
from multiprocessing import Pool


def crunch(seed):
    return sum(number * seed % 7 for number in range(400_000))


if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0))
    with Pool(cores if "--fixed" in sys.argv else 4 * cores) as pool:
        print(sum(pool.map(crunch, range(32 * cores), chunksize=1)))
