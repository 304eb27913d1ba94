"""Drives headless Chromium through the DevTools protocol, on a pair of pipes."""

import json
import os
import select
import subprocess
from contextlib import contextmanager
from itertools import count

_TIMEOUT_SECONDS = 120
_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
    *("disable-background-networking", "disable-component-update", "remote-debugging-pipe"),
    "host-resolver-rules=MAP * ~NOTFOUND",
)


class Browser:
    """One tab. `console_errors` has the exceptions and error log entries of its current page."""

    def __init__(self, process):
        self._process, self._message_ids = process, count(1)
        self._buffer, self._session, self._event_names = b"", {}, set()
        self.console_errors = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log"):
            self.send_command(f"{domain}.enable")

    def send_command(self, method, **parameters):
        """Send one DevTools command, and return its result."""
        request = {"id": next(self._message_ids), "method": method, "params": parameters}
        self._process.stdin.write(json.dumps(request | self._session).encode() + b"\0")
        self._process.stdin.flush()
        while (response := self._receive_message()).get("id") != request["id"]:
            pass
        assert "error" not in response, response
        return response["result"]

    def open_page(self, path, width=1280, media="screen"):
        """Load a file in a viewport of `width` CSS pixels, as "screen" or "print" media."""
        viewport = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.send_command("Emulation.setDeviceMetricsOverride", **viewport)
        self.send_command("Emulation.setEmulatedMedia", media=media)
        self._event_names.clear()
        self.console_errors.clear()
        self.send_command("Page.navigate", url=path.as_uri())
        while "Page.loadEventFired" not in self._event_names:
            self._receive_message()

    def evaluate_script(self, expression):
        """Return the value of a JavaScript expression, in which `all(selector)` is an array."""
        source = f"var all = (selector) => [...document.querySelectorAll(selector)]; {expression}"
        result = self.send_command("Runtime.evaluate", expression=source, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def _receive_message(self):
        descriptor = self._process.stdout.fileno()
        while b"\0" not in self._buffer:
            assert select.select([descriptor], [], [], _TIMEOUT_SECONDS)[0], "Chromium timed out"
            chunk = os.read(descriptor, 1 << 20)
            assert chunk, "Chromium exited"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(text)
        self._event_names.add(name := message.get("method"))
        if name == "Runtime.exceptionThrown" or (
            name == "Log.entryAdded" and message["params"]["entry"]["level"] == "error"
        ):
            self.console_errors.append(message["params"])
        return message


@contextmanager
def start_browser(profile_directory):
    """Yield a `Browser`, and stop Chromium afterwards."""
    flags = [*_FLAGS, f"user-data-dir={profile_directory}"]
    flags += ["no-sandbox"] if os.geteuid() == 0 else []
    # Chromium reads commands from descriptor 3, and writes responses to descriptor 4.
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command += [f"--{flag}" for flag in flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
