"""A headless Chromium that can reach files and loopback, and nothing else."""

import contextlib
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.loopback import loopback_only
from tests.needs import need_module, need_program

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@dataclass
class Browser:
    page: object  # Playwright's Page
    errors: list = field(default_factory=list)  # console errors and uncaught exceptions, of every tab
    requests: list = field(default_factory=list)  # the address of all that was asked for

    @property
    def outside_requests(self):
        """What the pages asked of other machines. None of it was sent."""
        return [url for url in self.requests if _is_outside(url)]


def _is_outside(url):
    parts = urlsplit(url)
    return parts.scheme in ("http", "https", "ws", "wss") and parts.hostname not in ("127.0.0.1", "localhost")


@contextlib.contextmanager
def browser(width=1280, height=900):
    """Yields a Browser with one blank tab. The block is `loopback_only`, so start any server inside it."""
    need_module("playwright")
    chromium = need_program("chromium")
    from playwright.sync_api import sync_playwright

    with (
        loopback_only(),
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_FLAGS) as program,
    ):
        context = program.new_context(viewport={"width": width, "height": height}, service_workers="block")
        context.set_default_timeout(90_000)
        seen = Browser(context.new_page())
        context.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
        context.on("weberror", lambda error: seen.errors.append(str(error.error)))
        context.on("request", lambda request: seen.requests.append(request.url))
        yield seen
