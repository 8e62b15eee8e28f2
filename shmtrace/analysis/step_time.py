"""Where the time of steps went.

A span inside a step's span belongs to that step. Any other, such as a pool worker's, belongs to the steps of its host
in which it began and ended, for the part that it ran in each. What is counted is self time, of finished spans.
"""

from dataclasses import dataclass

import numpy as np

from shmtrace.analysis.groups import distinct, group_numbers, max_by, min_by, sum_by, sum_by_pair
from shmtrace.analysis.nesting import Nesting
from shmtrace.analysis.step_spans import StepSpans, enclosing_steps
from shmtrace.columns import Columns, Flag, Ints, Mask


@dataclass
class Cells:
    """Time for each pair of an owner and a name, sorted by owner."""

    owner: Ints
    name: Ints
    ns: Ints


@dataclass
class StepTime:
    spans: StepSpans
    step_of_span: Ints
    inside: Cells  # of each span
    inside_end_ns: Ints  # for each cell of `inside`, when the last span of that name ended
    before: Cells  # of each span: what its thread ran since its last step
    span_self_ns: Ints

    # A row for each host and step, by host and then by start.
    first_span: Ints
    start_ns: Ints
    end_ns: Ints
    finished: Mask
    by_name: Cells
    by_process: Cells  # a process stands in each cell's name


class _Windows:
    """Finds the latest-begun step of a host at a moment."""

    def __init__(self, host: Ints, start_ns: Ints, end_ns: Ints, hosts: int) -> None:
        self._bounds = np.searchsorted(host, np.arange(hosts + 1))
        self.start_ns = np.append(start_ns, 0)
        self.end_ns = np.append(end_ns, np.iinfo(np.int64).min)  # step -1 holds nothing

    def _on_host(self, host: int, time: Ints) -> Ints:
        first, stop = self._bounds[host : host + 2]
        step = np.searchsorted(self.start_ns[first:stop], time, "right") + (first - 1)
        step[(step < first) | (self.end_ns[step] <= time)] = -1
        return step

    def at(self, host: Ints, time: Ints) -> Ints:
        if len(self._bounds) == 2:
            return self._on_host(0, time)
        steps, order = np.empty_like(time), np.argsort(host, kind="stable")
        for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(host))[:-1])):
            steps[rows] = self._on_host(number, time[rows])
        return steps

    def overlap(self, step: Ints, start_ns: Ints, end_ns: Ints) -> Ints:
        low = np.maximum(start_ns, self.start_ns[step])
        return np.maximum(np.minimum(end_ns, self.end_ns[step]), low) - low


def _users_activities(columns: Columns) -> Ints:
    events = columns.events
    finished = events.flags & int(Flag.ACTIVITY | Flag.UNFINISHED) == int(Flag.ACTIVITY)
    return np.flatnonzero(finished & ~columns.is_own(events))  # a task's wait in its queue is no work


def _meanwhile(
    columns: Columns, nesting: Nesting, self_ns: Ints, free: Ints, windows: _Windows
) -> tuple[Ints, Ints, Ints]:
    """The step, row and time of each share of the spans at positions `free`, and of activities."""
    events = columns.events
    rows = np.concatenate([nesting.rows[free], _users_activities(columns)])
    host = columns.host_of_thread()[events.thread[rows]]
    start, end = events.start_ns[rows], events.end_ns[rows]
    first = windows.at(host, start)
    within = end <= windows.end_ns[first]
    shares = [(first[within], rows[within], self_ns[rows[within]])]

    crossing = np.flatnonzero(~within)
    rows, start, end, first = rows[crossing], start[crossing], end[crossing], first[crossing]
    last = windows.at(host[crossing], end - 1)
    last[last == first] = -1
    nested = crossing[crossing < len(free)]
    number = np.full(len(nesting.rows) + 1, -1, np.min_scalar_type(-len(nested) - 1))
    number[free[nested]] = np.arange(len(nested))
    children = np.flatnonzero(number[nesting.parent] >= 0)
    parent, child_end = number[nesting.parent[children]], events.end_ns[nesting.rows[children]]
    for step in (first, last):
        covered = windows.overlap(step[parent], child_end - nesting.covers_ns[children], child_end)
        share = windows.overlap(step, start, end) - sum_by(parent, covered, len(rows))
        shares.append((step[share > 0], rows[share > 0], share[share > 0]))
    steps, shared_rows, times = (np.concatenate(column) for column in zip(*shares, strict=True))
    return steps, shared_rows, times


def _before(columns: Columns, nesting: Nesting, self_ns: Ints, free: Ints, itself: Ints) -> Cells:
    events, steps = columns.events, np.flatnonzero(itself >= 0)
    following = steps.take(np.searchsorted(steps, free), mode="clip")
    rows, step_rows = nesting.rows[free], nesting.rows[following]
    keep = (events.thread[rows] == events.thread[step_rows]) & (events.end_ns[rows] <= events.start_ns[step_rows])
    rows = rows[keep]
    return Cells(*sum_by_pair(itself[following[keep]].astype(np.int64), events.name[rows], self_ns[rows]))


def step_time(columns: Columns, spans: StepSpans, nesting: Nesting, self_ns: Ints) -> StepTime:
    """`spans` must not be empty."""
    events, names = columns.events, len(columns.names)
    step_of_span, first_span = group_numbers(spans.host, spans.name, spans.number, spans.round)
    order = np.lexsort((first_span, spans.host[first_span]))
    step_of_span, first_span, steps = np.argsort(order)[step_of_span], first_span[order], len(order)
    start_ns = min_by(step_of_span, events.start_ns[spans.rows], steps)
    end_ns = max_by(step_of_span, events.end_ns[spans.rows], steps)
    is_open = events.flagged(Flag.UNFINISHED)
    finished = np.bincount(step_of_span[is_open[spans.rows]], minlength=steps) == 0

    itself, around = enclosing_steps(nesting, spans, len(events))
    counts = ~is_open[nesting.rows]
    owned = counts & (around >= 0)
    rows = nesting.rows[owned]
    time = self_ns[rows]
    inner_steps = np.flatnonzero(itself[owned] >= 0)  # these count whole, as what is in them is theirs
    time[inner_steps] = events.end_ns[rows[inner_steps]] - events.start_ns[rows[inner_steps]]
    keys, cell = distinct(around[owned].astype(np.int64) * names + events.name[rows])
    inside = Cells(keys // names, keys % names, sum_by(cell, time, len(keys)))
    inside_end_ns = max_by(cell, events.end_ns[rows], len(keys))

    free = np.flatnonzero(counts & (around < 0) & (itself < 0))
    windows = _Windows(spans.host[first_span], start_ns, end_ns, len(columns.hosts))
    step, rows, time = _meanwhile(columns, nesting, self_ns, free, windows)
    step, time = np.concatenate([step_of_span[inside.owner], step]), np.concatenate([inside.ns, time])
    name = np.concatenate([inside.name, events.name[rows].astype(np.int64)])
    process = np.concatenate([spans.process[inside.owner], columns.process_of_thread()[events.thread[rows]]])

    stepping = np.zeros(len(columns.threads), np.bool_)
    stepping[events.thread[spans.rows]] = True
    before = _before(columns, nesting, self_ns, free[stepping[events.thread[nesting.rows[free]]]], itself)
    return StepTime(
        spans,
        step_of_span,
        inside,
        inside_end_ns,
        before,
        self_ns[spans.rows],
        first_span,
        start_ns,
        end_ns,
        finished,
        Cells(*sum_by_pair(step, name, time)),
        Cells(*sum_by_pair(step, process, time)),
    )
