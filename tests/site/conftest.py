"""Headless Chromium, driven by its DevTools protocol over a pipe, which needs no other package."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",  # a request to any host is seen, but never sent
]
PATIENCE = 60


class Browser:
    """One tab. `events` holds what has happened since its page was opened."""

    def __init__(self, process):
        self.process, self.unread, self.events, self.session = process, b"", [], {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
            chunk = ready and os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, f"Chromium does not answer. Try it by hand: {self.process.args[4:]}"
            self.unread += chunk
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (answer := self.receive()):
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def resize(self, width):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def open(self, address):
        self.events.clear()
        assert "errorText" not in self.call("Page.navigate", url=address), address
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def run(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        pytest.fail(f"The site's tests need one of {', '.join(PROGRAMS)} on PATH.", pytrace=False)
    flags = [*FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # or it will not start
    # Chromium listens on descriptor 3 and answers on 4. It quits when they close.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def site():
    folder = Path(__file__).resolve().parents[2] / "build/site"
    if not (folder / "index.html").exists():
        pytest.fail("Build the site first, with `python3 run.py docs`.", pytrace=False)
    return folder
