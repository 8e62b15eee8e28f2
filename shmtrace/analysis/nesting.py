"""Which span is inside which, and self time.

A span's parent is the latest-begun span of its lane that contains it whole. Two spans that only overlap are not
parent and child. Activities, and spans whose end was dropped, have neither parent nor children.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shmtrace.analysis.groups import group_numbers, run_starts
from shmtrace.columns import Events, Flag, Ints, Kind

_MOST_CLIMBS = 48


@dataclass
class Nesting:
    """The spans that can nest, lane by lane, each after its parent."""

    rows: Ints  # in Events
    parent: Ints  # a position in `rows`, or -1
    covers_ns: Ints  # how much of its parent it covers that no earlier child does; always the span's last part

    def self_ns(self, events: Events) -> Ints:
        """For each event, its duration less the union of its children."""
        own = events.end_ns - events.start_ns
        children = np.flatnonzero(self.parent >= 0)
        np.subtract.at(own, self.rows[self.parent[children]], self.covers_ns[children])
        return own

    def parent_rows(self, events: Events) -> Ints:
        """For each event, the row of its parent, or -1."""
        parents = np.full(len(events), -1)
        parents[self.rows] = np.where(self.parent >= 0, self.rows[self.parent], -1)
        return parents


def _containers_one_by_one(end: Ints) -> tuple[Ints, Ints]:
    ends = end.tolist()
    parent, reach = [-1] * len(ends), [-1] * len(ends)
    stack: list[int] = []
    for index, own_end in enumerate(ends):
        while stack and ends[stack[-1]] < own_end:
            reach[index] = ends[stack.pop()]
        if stack:
            parent[index] = stack[-1]
        stack.append(index)
    return np.array(parent, np.int64), np.array(reach, np.int64)


def _containers(end: Ints) -> tuple[Ints, Ints]:
    """For each of `end`, the nearest earlier one that is no less, and the greatest of those between; else -1.

    Only a span that contains the next can be a parent. Those are solved first, as a smaller problem of the same form.
    Each of the rest then starts from the last of them before it, and climbs until it fits.
    """
    is_inner = np.zeros(len(end), np.bool_)
    is_inner[:-1] = end[:-1] >= end[1:]
    inner = np.flatnonzero(is_inner)
    if len(inner) >= 0.9 * len(end):
        return _containers_one_by_one(end)
    inner_end = np.append(end[inner], np.iinfo(np.int64).max)  # position -1 contains everything
    inner_parent, inner_reach = _containers(inner_end[:-1])

    holder = np.repeat(np.arange(-1, len(inner)), np.diff(inner, prepend=-1, append=len(end) - 1))
    holder[inner] = inner_parent
    reach = np.empty_like(end)
    reach[0], reach[1:] = -1, end[:-1]
    reach[inner + 1] = -1
    reach[inner] = np.maximum(reach[inner], inner_reach)
    climbing = np.flatnonzero(inner_end[holder] < end)
    for _ in range(_MOST_CLIMBS):
        if not len(climbing):
            return np.append(inner, -1)[holder], reach
        passed = holder[climbing]
        reach[climbing] = np.maximum(reach[climbing], inner_end[passed])
        holder[climbing] = above = inner_parent[passed]
        climbing = climbing[inner_end[above] < end[climbing]]
    return _containers_one_by_one(end)


def _on_one_line(start: Ints, end: Ints, lane: Ints) -> tuple[Ints, Ints, Ints | None]:
    """Times moved so that each lane has a stretch of its own, and a table of true times if they had to be ranked."""
    first, lanes = int(start.min()), int(lane.max()) + 1
    stretch, times = int(end.max()) - first + 1, None
    if stretch * lanes >= 1 << 62:
        times, ranks = np.unique(np.concatenate([start, end]), return_inverse=True)
        start, end, first, stretch = ranks[: len(start)], ranks[len(start) :], 0, len(times)
    base = lane * stretch
    base -= first
    return start + base, end + base, times


def break_ties(order: Ints, sorted_start: Ints, end: Ints, activity_id: NDArray[np.uint64]) -> None:
    """Mend `order`, which sorts by start, so that of spans that start together the outer comes first."""
    tied = ~run_starts(sorted_start)
    tied[:-1] |= tied[1:]
    ties = order[tied]
    order[tied] = ties[np.lexsort((activity_id[ties], -end[ties], sorted_start[tied]))]


def nest(events: Events, rows: Ints | None = None) -> Nesting:
    """The nesting of all events, or of `rows` as if there were no others."""
    part = events if rows is None else events.take(rows)
    spans = np.flatnonzero(part.of_kind(Kind.SPAN) & ~part.flagged(Flag.ACTIVITY | Flag.END_UNKNOWN))
    if not len(spans):
        return Nesting(spans, spans, spans)
    some = spans if len(spans) < len(part) else slice(None)
    lane = part.thread[some].astype(np.int64)
    if part.lane.any():
        lane = group_numbers(part.thread[some], part.lane[some])[0]
    start, end, times = _on_one_line(part.start_ns[some], part.end_ns[some], lane)

    order = np.argsort(start, kind="stable")  # quick, as each thread's events come nearly in order
    start = start[order]
    break_ties(order, start, end, part.activity_id[some])
    end = end[order]

    parent, reach = _containers(end)
    uncovered_from = np.maximum(start, reach, out=reach)
    if times is not None:
        end, uncovered_from = times[end % len(times)], times[uncovered_from % len(times)]
    found = order if isinstance(some, slice) else spans[order]
    return Nesting(found if rows is None else rows[found], parent, end - uncovered_from)


def self_times(events: Events) -> Ints:
    return nest(events).self_ns(events)
