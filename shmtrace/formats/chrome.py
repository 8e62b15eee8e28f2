"""Writes Chrome's trace event JSON.

Viewers skip what they do not know, so what the format has no place for travels under the name "shmtrace": the tables
of recordings, processes and threads in a first metadata event, and an event's kind, flags, level and id in a member.
"""

import gzip
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from shmtrace.analysis.lanes import Places
from shmtrace.columns import Columns, Ints, Kind
from shmtrace.formats._batches import Progress, quoted
from shmtrace.formats._npz_layout import encode_table
from shmtrace.formats._timeline import Timeline

OWN = "shmtrace"
ARROW_CATEGORY = "shmtrace.arrow"

_FRACTIONS = np.array([f".{ns:03}".rstrip("0").rstrip(".") for ns in range(1000)], object)


def _microseconds(ns: Ints) -> tuple[list[int], list[str]]:
    """The whole microseconds, and what follows them. No double is involved, so every nanosecond is kept."""
    whole, rest = np.divmod(ns, 1000)
    return whole.tolist(), _FRACTIONS[rest].tolist()


def _metadata(timeline: Timeline) -> Iterator[dict[str, Any]]:
    columns = timeline.columns
    tables = {
        "recordings": json.loads(encode_table(columns.recordings)),
        "processes": json.loads(encode_table(columns.processes)),
        "threads": json.loads(encode_table(columns.threads)),
        "rows": [{"tid": row.tid, "thread": row.thread, "number": row.number} for row in timeline.rows],
        "added_keys": timeline.added_keys,
    }
    yield {"name": OWN, "pid": next(iter(timeline.processes), 1), "args": tables}
    for pid, process in timeline.processes.items():
        yield {"name": "process_name", "pid": pid, "args": {"name": process.label}}
    for row in timeline.rows:
        yield {"name": "thread_name", "pid": row.pid, "tid": row.tid, "args": {"name": row.name}}


class _Lines:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, columns = timeline, timeline.columns
        self._names = np.array([f'"name":{quoted(name)}' for name in columns.names], object)
        self._categories = np.array([f'"cat":{quoted(category)}' for category in columns.categories], object)
        self._rows = np.array([f'"pid":{row.pid},"tid":{row.tid}' for row in timeline.rows], object)

    def _events(self, events: Places, phases: list[str], rows: list[str], tails: list[str]) -> list[str]:
        table = self._timeline.columns.events
        start, kinds = table.start_ns[events], table.kind[events]
        for at, members in enumerate(self._timeline.batches.json_members(events)):
            if members:
                tails[at] += f',"args":{{{members}}}'
        unusual = np.flatnonzero((kinds >= Kind.FLOW_OUT) | (table.flags[events] != 0) | (table.level[events] != 1))
        own = (column[events[unusual]].tolist() for column in (table.kind, table.flags, table.level, table.activity_id))
        for at, kind, flags, level, id_ in zip(unusual.tolist(), *own, strict=True):
            tails[at] += f',"{OWN}":[{kind},{flags},{level},"{id_:x}"]'
        parts = zip(
            self._names[table.name[events]].tolist(),
            self._categories[table.category[events]].tolist(),
            phases,
            rows,
            *_microseconds(start - self._timeline.origin_ns),
            *_microseconds(table.end_ns[events] - start),
            tails,
            strict=True,
        )
        return [
            f',\n{{{name},{category},"ph":"X",{row},"ts":{ts}{ts_ns},"dur":{dur}{dur_ns}{tail}}}'
            if phase == "X"
            else f',\n{{{name},{category},"ph":"{phase}",{row},"ts":{ts}{ts_ns}{tail}}}'
            for name, category, phase, row, ts, ts_ns, dur, dur_ns, tail in parts
        ]

    def slices(self, places: Places) -> list[str]:
        timeline = self._timeline
        table, events = timeline.columns.events, timeline.lanes.event[places]
        rows = self._rows[timeline.lanes.row[places]].tolist()
        phases = np.where(table.kind[events] == Kind.INSTANT, "i", np.where(timeline.drawn(places), "X", "M"))
        lines = self._events(events, phases.tolist(), rows, [""] * len(events))
        owners, numbers, heads = timeline.arrow_ends(places)
        times = _microseconds(table.start_ns[events[owners]] - timeline.origin_ns)
        for at, number, head, ts, ts_ns in zip(owners.tolist(), numbers.tolist(), heads.tolist(), *times, strict=True):
            phase = '"ph":"f","bp":"e"' if head else '"ph":"s"'
            lines[at] += (
                f',\n{{"name":"flow","cat":"{ARROW_CATEGORY}",{phase},{rows[at]},"ts":{ts}{ts_ns},"id":{number}}}'
            )
        return lines

    def counters(self, events: Places) -> list[str]:
        threads = self._timeline.columns.events.thread[events]
        rows = [f'"pid":{pid}' for pid in self._timeline.thread_pids[threads].tolist()]
        return self._events(events, ["C"] * len(events), rows, [f',"{OWN}_thread":{at}' for at in threads.tolist()])


def _chunks(timeline: Timeline) -> Iterator[str]:
    yield f'{{"displayTimeUnit":"ns","baseTimeNanoseconds":{timeline.origin_ns},"traceEvents":[\n'
    yield ",\n".join(json.dumps({"ph": "M", **event}, ensure_ascii=False) for event in _metadata(timeline))
    lines = _Lines(timeline)
    for places in timeline.batches.over(timeline.places()):
        yield "".join(lines.slices(places))
    for events in timeline.batches.over(timeline.counters):
        yield "".join(lines.counters(events))
    yield "\n]}\n"


def _without_final_backslashes(chunk: str) -> str:
    """Perfetto 52 refuses a whole file if a string in it ends in the usual escape of a backslash."""
    if "\\" not in chunk:
        return chunk
    return re.sub(r'(\\\\")|\\.', lambda escape: r'\u005c"' if escape[1] else escape[0], chunk)


def write(columns: Columns, file: BinaryIO | gzip.GzipFile, progress: Progress | None) -> None:
    for chunk in _chunks(Timeline(columns, progress)):
        file.write(_without_final_backslashes(chunk).encode(errors="backslashreplace"))


def write_gzipped(columns: Columns, file: BinaryIO, progress: Progress | None) -> None:
    with gzip.GzipFile("", "wb", compresslevel=2, fileobj=file, mtime=0) as zipped:
        write(columns, zipped, progress)
