"""Options and option types that several commands share."""

from shmtrace.units import parse_duration, parse_size


# click turns a ValueError from these into a usage error, and shows their names in --help.
def size(text: str) -> int:
    return parse_size(text)


def duration(text: str) -> int:
    return parse_duration(text)
