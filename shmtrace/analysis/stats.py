"""Time by name."""

from dataclasses import dataclass

import numpy as np

from shmtrace.analysis.groups import sum_by
from shmtrace.columns import Columns, Flag, Ints, Kind


@dataclass(frozen=True, slots=True)
class Stats:
    """The spans of one name. All but `unfinished` are of finished spans; with none, the last four are None."""

    count: int
    unfinished: int
    total_ns: int
    self_ns: int
    min_ns: int | None
    p50_ns: int | None
    p99_ns: int | None
    max_ns: int | None


@dataclass
class StatsTable:
    """A row for each host and name that has spans, by host and then by falling total."""

    host: Ints
    name: Ints
    figures: Ints  # a column for each field of Stats

    def of_host(self, columns: Columns, host: int, limit: int | None = None) -> dict[str, Stats]:
        first, stop = np.searchsorted(self.host, [host, host + 1]).tolist()
        rows = slice(first, stop if limit is None else min(stop, first + limit))
        return {
            columns.names[name]: Stats(*figures) if figures[0] else Stats(0, figures[1], 0, 0, None, None, None, None)
            for name, figures in zip(self.name[rows].tolist(), self.figures[rows].tolist(), strict=True)
        }


def _sorted_within_groups(group: Ints, duration: Ints, groups: int) -> Ints:
    bits = int(duration.max(initial=0)).bit_length()
    if groups << bits >= 1 << 63:
        return duration[np.lexsort((duration, group))]
    packed = group << bits
    packed |= duration
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def stats_table(columns: Columns, self_ns: Ints, *, by_host: bool) -> StatsTable:
    events, names = columns.events, max(len(columns.names), 1)
    group, keys = events.name.astype(np.int64), np.arange(names)
    if by_host and len(columns.hosts) > 1:
        group += (columns.host_of_thread() * names)[events.thread]
        if len(columns.hosts) * names <= len(events):
            keys = np.arange(len(columns.hosts) * names)
        else:
            keys, group = np.unique(group, return_inverse=True)

    # What is no finished span goes to one more group, which is cheaper than taking it out.
    is_open, spare = events.flagged(Flag.UNFINISHED), len(keys)
    unfinished = np.bincount(group[is_open], minlength=spare)
    group[is_open | ~events.of_kind(Kind.SPAN)] = spare
    count = np.bincount(group, minlength=spare + 1)[:spare]
    own = sum_by(group, self_ns, spare + 1)[:spare]
    duration = events.end_ns - events.start_ns
    total = sum_by(group, duration, spare + 1)[:spare]
    duration = _sorted_within_groups(group, duration, spare + 1)

    before = np.cumsum(count) - count
    shown = np.flatnonzero(count + unfinished)
    shown = shown[np.lexsort((-total[shown], keys[shown] // names))]
    # By nearest rank, so each is a duration that some span had.
    ranks = [np.maximum(-(-count[shown] * percent // 100), 1) for percent in (0, 50, 99, 100)]
    percentiles = [duration.take(before[shown] + rank - 1, mode="clip") for rank in ranks]
    figures = np.column_stack([count[shown], unfinished[shown], total[shown], own[shown], *percentiles])
    return StatsTable(keys[shown] // names, keys[shown] % names, figures)


def stats(columns: Columns, self_ns: Ints) -> dict[str, Stats]:
    return stats_table(columns, self_ns, by_host=False).of_host(columns, 0)
