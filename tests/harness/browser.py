"""Headless Chromium, driven over its DevTools pipe: real clicks on a real page."""

import json
import os
import select
import shutil
import subprocess

from .isolation import HANG_SECONDS

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Chromium will not start as root without this.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    """One tab. `problems` lists the current page's exceptions, console errors, dialogs and
    requests for anything but itself."""

    def __init__(self, folder, width=1440, height=800):
        # Chromium reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, *FLAGS]
            + [f"--user-data-dir={folder}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.problems, self._unread, self._count, self._session = [], b"", 0, {}
        self._address, self._loaded = "", False
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def close(self):
        """It ends when its pipe does, and unlike after a signal removes its temporary files."""
        self.process.communicate(timeout=HANG_SECONDS)

    def _receive(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self.process.stdout], [], [], HANG_SECONDS)
            chunk = self.process.stdout.read(1 << 20) if ready else b""
            assert chunk, "Chromium has stopped answering"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        event, details = message.get("method"), message.get("params")
        self._loaded |= event == "Page.loadEventFired"
        if event in ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"):
            self.problems.append(details)
        if event == "Network.requestWillBeSent" and not self._is_own(details["request"]["url"]):
            self.problems.append(details["request"]["url"])
        return message

    def _is_own(self, url):
        return url == self._address or (
            self._address.endswith("/") and url.startswith(self._address)
        )

    def send(self, method, **parameters):
        self._count += 1
        command = {"id": self._count, "method": method, "params": parameters, **self._session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._count:
            pass
        assert "error" not in message, message
        return message["result"]

    def _load(self, method, **parameters):
        self.evaluate("0")  # by the answer, every earlier event has been heard
        self._loaded = False
        self.send(method, **parameters)
        while not self._loaded:
            self._receive()

    def open(self, path):
        """A file, or the address of a folder that is being served."""
        self.problems, self._address = [], path if isinstance(path, str) else path.as_uri()
        self._load("Page.navigate", url=self._address)

    def reload(self):
        self._load("Page.reload")

    def evaluate(self, expression):
        answer = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        """The expression's value for each element `e` that the selector finds."""
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map((e) => {expression})")

    def click(self, selector):
        """Clicks with the mouse on whatever is on top at the first such element."""
        x, y = self.evaluate(
            f"""{{
                const e = document.querySelector({json.dumps(selector)});
                e.scrollIntoView({{block: "nearest"}});
                const box = e.getBoundingClientRect();
                [box.left + Math.min(box.width / 2, 40), box.top + box.height / 2];
            }}"""
        )
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def drag(self, selector, points):
        """Through points that are given as shares of the element's width and height."""
        [box] = self.each(selector, "e.getBoundingClientRect().toJSON()")
        kinds = ["mousePressed"] + ["mouseMoved"] * (len(points) - 1) + ["mouseReleased"]
        for kind, (x, y) in zip(kinds, [*points, points[-1]]):
            place = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
            self.send(
                "Input.dispatchMouseEvent",
                type=kind,
                button="left",
                buttons=1,
                clickCount=1,
                **place,
            )

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=key)
