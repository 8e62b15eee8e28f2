"""HTML in which a plain string is always text."""

import html
from collections.abc import Iterable, Sequence
from importlib import resources

from shmtrace.units import printable


class Markup(str):
    """What is HTML already."""


Content = str | Iterable["Content"]
Cell = str | tuple[Content, float | str | None]  # text; or what is shown, and what it is sorted by


def join(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    return Markup(html.escape(printable(content)) if isinstance(content, str) else "".join(map(join, content)))


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """`tag("p.note", text, data_value=1)` is a `p` of the class `note`, with the attribute `data-value`."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(classes) or None
    written = [
        f' {key.replace("_", "-")}="{join(str(value))}"' for key, value in attributes.items() if value is not None
    ]
    return Markup(f"<{name}{''.join(written)}>{join(content)}</{name}>")


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, texts: int = 1, sortable: bool = True) -> Markup:
    """The first `texts` columns hold text, and the others figures."""

    def cell(name: str, at: int, content: Content, value: float | str | None = None) -> Markup:
        return tag(f"{name}.text" if at < texts else name, content, data_value=value)

    head = [cell("th", at, tag("button", header) if sortable else header) for at, header in enumerate(headers)]
    body = [
        tag("tr", (cell("td", at, *((each,) if isinstance(each, str) else each)) for at, each in enumerate(row)))
        for row in rows
    ]
    whole = tag("table.sortable" if sortable else "table", tag("thead", tag("tr", head)), tag("tbody", body))
    return tag("div.scrolls", whole)


def asset(name: str) -> Markup:
    return Markup(resources.files(__package__).joinpath(name).read_text("utf-8"))
