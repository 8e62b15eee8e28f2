"""A new pool for each round, whose workers each load a model. With --fixed, one pool serves every round."""

import sys
import time
from multiprocessing import Pool


def load_model():
    time.sleep(0.2)


def predict(item):
    time.sleep(0.05)
    return item


if __name__ == "__main__":
    rounds = [range(4)] * 10
    if "--fixed" in sys.argv:
        with Pool(2, initializer=load_model) as pool:
            results = [pool.map(predict, items) for items in rounds]
    else:
        results = []
        for items in rounds:
            with Pool(2, initializer=load_model) as pool:
                results.append(pool.map(predict, items))
    print(len(results))
