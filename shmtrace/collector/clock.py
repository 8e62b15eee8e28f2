"""From readings of the recording's clock to Unix time."""

from collections.abc import Iterable, Sequence

import numpy as np

from shmtrace.columns import Ints

_FAR = 2.0**56  # readings further than this from the recording are damaged, and are held here


class Clock:
    """Interpolates between the collector's pairs of readings, so it follows NTP's slewing and never runs backwards."""

    def __init__(self, pairs: Iterable[Sequence[int]], epoch_offset_ns: int) -> None:
        rising: list[Sequence[int]] = []
        for pair in sorted(pairs, key=lambda pair: pair[1]):
            if not rising or (pair[0] > rising[-1][0] and pair[1] > rising[-1][1]):
                rising.append(pair)
        self.latest, latest_ns = rising[-1]  # counted from here, so that doubles hold recent times exactly
        self._epoch_offset_ns, self._latest_ns = epoch_offset_ns, latest_ns + epoch_offset_ns
        readings = [float(reading - self.latest) for reading, _ in rising]
        times = [float(ns - latest_ns) for _, ns in rising]
        rate = times[0] / readings[0] if readings[0] else 1.0
        self._readings = np.array([readings[0] - _FAR / rate, *readings, _FAR / rate])
        self._times = np.array([times[0] - _FAR, *times, _FAR])
        self._first, self._rate = readings[0], rate

    def to_epoch(self, readings: Ints) -> Ints:
        since = (readings - self.latest).astype(np.float64)
        times = np.interp(since, self._readings, self._times)
        if len(since) and since.min() < self._first:  # measured from the far point, these would lose their last digits
            early = (since < self._first) & (since > self._readings[0])
            times[early] = self._times[1] + (since[early] - self._first) * self._rate
        epoch: Ints = np.rint(times, out=times).astype(np.int64) + self._latest_ns
        return epoch

    def one_to_epoch(self, reading: int) -> int:
        return int(self.to_epoch(np.array([reading % 2**64], np.uint64).view(np.int64))[0])

    def monotonic_to_epoch(self, times: Ints) -> Ints:
        return np.clip(times, -(2**61), 2**61) + self._epoch_offset_ns
