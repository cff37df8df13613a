"""A node's dashboard in headless Chromium."""

import contextlib
import shutil
import time
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from lab import namespaces, netns
from lab.system import PATIENCE

THIS_THREADS_NAMESPACE = Path("/proc/thread-self/ns/net")

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]

# Playwright looks too seldom to time anything, so the page notes when its masters change.
RECORD_MASTERS = """() => {
    window.mastersSince = {};
    new MutationObserver(() => {
        const rows = document.querySelectorAll('#nodes [data-role="master"]');
        mastersSince[[...rows].map((row) => row.dataset.key)] ??= Date.now() / 1000;
    }).observe(document.querySelector("#nodes"), { subtree: true, attributes: true });
}"""

# The map is a canvas, so only Cytoscape knows what is on it.
READ_MAP = """(container) => Object.fromEntries(container._cyreg.cy.nodes().map(
    (vertex) => [vertex.id(), { ...vertex.data(), position: vertex.renderedPosition() }]
))"""


class Dashboard:
    def __init__(self, page):
        self.page = page
        self.requests, self.errors = [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", self._note_blocked_content)
        self.source = page.locator("#source")
        self.stale = page.locator("#stale")
        self.masters = page.locator("#domains [data-field=master]")
        self.rows = page.locator("#nodes tbody [data-field=node]")
        self.details = page.locator("#details")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def give_token(self, token):
        self.page.get_by_label("API token").fill(token)
        self.press("Connect")

    def vertices(self):
        return self.page.locator("#map").evaluate(READ_MAP)

    def click_vertex(self, key):
        self.page.locator("#map").click(position=self.vertices()[key]["position"])

    def time_change_of_master(self, cause, find_heir):
        """Returns the heir, and the seconds until the page showed it as the only master."""
        self.page.evaluate(RECORD_MASTERS)
        started = time.time()
        cause()
        heir = find_heir()
        expect(self.masters).to_have_text([f"Master {heir.id}"])
        return heir, self.page.evaluate("mastersSince")[f"node-{heir.id}"] - started

    def _note_blocked_content(self, message):
        if "Content Security Policy" in message.text:
            self.errors.append(message.text)


@contextlib.contextmanager
def dashboard(address, others=()):
    """Fails if a script throws, or if a request goes anywhere but to those addresses."""
    assert namespaces.inside()
    # Chromium drops its requests when an address appears, as IPv6's do on a new interface.
    netns.sysctl(THIS_THREADS_NAMESPACE, {"ipv6.conf.all.disable_ipv6": 1})
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        board = Dashboard(chromium.new_page(viewport={"width": 1400, "height": 900}))
        board.page.goto(f"http://{address}/")
        yield board
        assert board.errors == []
        assert {urlsplit(url).netloc for url in board.requests} <= {address, *others}
