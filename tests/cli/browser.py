"""Headless Chromium, driven through a pair of pipes. It resolves no host name."""

from __future__ import annotations

import json
import os
import select
import shutil
import subprocess
from pathlib import Path
from typing import Any

from tutti_command import PATIENCE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
    "--window-size=1400,1000",
]


class Browser:
    def __init__(self, profile: Path) -> None:
        # Chromium reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            [
                "sh",
                "-c",
                'exec "$@" 3<&0 4>&1 >&2',
                "sh",
                str(CHROMIUM),
                *FLAGS,
                f"--user-data-dir={profile}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.unread = b""
        self.sent = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", flatten=True, **target)
        for domain in ["Page", "Runtime", "Log", "Network"]:
            self.ask(f"{domain}.enable")

    def close(self) -> None:
        self.session = {}
        self.ask("Browser.close")
        self.process.communicate(timeout=PATIENCE)

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            more = os.read(ready[0].fileno(), 1 << 20) if ready else b""
            if not more:
                self.process.kill()
                raise AssertionError("the browser stopped answering")
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def ask(self, method: str, **params: Any) -> dict[str, Any]:
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.sent:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def seen(self, method: str) -> list[dict[str, Any]]:
        """Since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, page: Path, fragment: str = "") -> None:
        self.events.clear()
        self.ask("Page.navigate", url=page.as_uri() + fragment)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression: str) -> Any:
        answer = self.ask("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(f"Array.from(document.querySelectorAll({selector!r}), e => e.textContent)")

    def click(self, selector: str) -> None:
        """With the mouse, so only what can be seen is hit."""
        box = self.evaluate(
            f"""(element => {{
                element.scrollIntoView({{block: "center", inline: "center"}});
                return element.getBoundingClientRect().toJSON();
            }})(document.querySelector({selector!r}))"""
        )
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ["mousePressed", "mouseReleased"]:
            self.ask("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def press(self, key: str) -> None:
        for kind in ["keyDown", "keyUp"]:
            self.ask("Input.dispatchKeyEvent", type=kind, key=key)
