"""Follows a lesson of docs/course as a student would: with an installed Tutti, in a copy of examples/course.

A `c` block must stand in the source that the lesson linked last. A `diff` block is applied to that source.
A `console` block's commands run, and must print what it shows, where "..." stands for any text. A picture
that they draw must be the one beside the lesson.

With UPDATE=1 in the environment, the outputs and pictures that differ are rewritten.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LESSONS, SOURCES = ROOT / "docs/course", ROOT / "examples/course"
BUILD = Path(sys.argv[1]).resolve()
UPDATES = bool(os.environ.get("UPDATE"))
PARTS = re.compile(
    r"\]\(\.\./\.\./examples/course/(?P<link>[\w.]+)\)|^```(?P<kind>\w*)\n(?P<body>.*?)^```$", re.M | re.S
)


def skip(reason: str) -> None:
    print(f"skipped: {reason}")
    sys.exit(77)


def install(prefix: Path) -> dict[str, str]:
    """Returns a student's environment. The test's argument may also be a tree that is installed already."""
    cache = BUILD / "CMakeCache.txt"
    if not cache.exists():
        prefix = BUILD
    elif re.search(r"^TUTTI_SANITIZE:STRING=.", cache.read_text(), re.M):
        skip("the lessons' programs are compiled without sanitizers")
    else:
        subprocess.run(
            ["cmake", "--install", BUILD, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL
        )
    return {name: value for name, value in os.environ.items() if not name.startswith("TUTTI_")} | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(next(prefix.glob("lib*/**/pkgconfig"))),
        "LC_ALL": "C",
        "TUTTI_DEVICE": "cpu",
    }


def matches(shown: str, printed: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.S))


class Student(unittest.TestCase):
    environment: dict[str, str]
    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        shutil.copytree(SOURCES, self.folder, dirs_exist_ok=True)

    def shell(self, command: str, settings: dict[str, str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.environment | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=120,
        )

    def find(self, code: str, source: Path) -> tuple[str, str]:
        """Returns the source and how far `code` is indented there."""
        text = source.read_text()
        for indent in ("", " " * 4, " " * 8):
            if "\n" + textwrap.indent(code, indent) in "\n" + text:
                return text, indent
        self.fail(f"{source.name} lacks:\n{code}")

    def edit(self, diff: str, source: Path) -> None:
        old, new = (
            "".join(line[1:] or line for line in diff.splitlines(True) if line[0] != sign) for sign in "+-"
        )
        text, indent = self.find(old, source)
        source.write_text(text.replace(textwrap.indent(old, indent), textwrap.indent(new, indent), 1))

    def type_in(self, transcript: str, settings: dict[str, str]) -> str:
        """Returns the transcript as it should be."""
        actual = ""
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.M):
            result = self.shell(command, settings)
            complains = bool(re.search(r"^tutti \w+: ", result.stdout, re.M))
            self.assertEqual(result.returncode, int(complains), f"{command}\n{result.stdout}")
            actual += f"$ {command}\n{shown if matches(shown, result.stdout) else result.stdout}"
        return actual

    def follow(self, number: int, **settings: str) -> None:
        (page,) = LESSONS.glob(f"{number}-*.md")
        text, source = page.read_text(encoding="utf-8"), self.folder
        actual, done = "", 0
        for part in PARTS.finditer(text):
            if part["link"]:
                source = self.folder / part["link"]
                self.assertTrue(source.exists(), source.name)
            elif part["kind"] == "c":
                self.find(part["body"], source)
            elif part["kind"] == "diff":
                self.edit(part["body"], source)
            else:
                self.assertEqual(part["kind"], "console")
                actual += text[done : part.start("body")] + self.type_in(part["body"], settings)
                done = part.end("body")
        self.assertTrue(done, "the lesson runs nothing")
        self.compare(page, actual + text[done:])
        drawn = sorted(self.folder.glob("*.svg"))
        self.assertEqual([path.name for path in drawn], sorted(re.findall(r"!\[.*\]\(pictures/(.*)\)", text)))
        for picture in drawn:
            self.compare(LESSONS / "pictures" / picture.name, picture.read_text(encoding="utf-8"))

    def compare(self, path: Path, actual: str) -> None:
        if UPDATES:
            path.write_text(actual, encoding="utf-8")
        self.assertEqual(
            path.read_text(encoding="utf-8"), actual, f"{path.name} is stale; UPDATE=1 rewrites it"
        )


def main(device: str = "cpu") -> None:
    """Runs the tests, or skips them on a machine without `device`."""
    with tempfile.TemporaryDirectory() as prefix:
        Student.environment = install(Path(prefix))
        command = ["tutti", "run", "-n", "1", "--devices", device, "true"]
        probe = subprocess.run(command, env=Student.environment, capture_output=True, encoding="utf-8")
        if "no device" in probe.stderr:
            skip(f"for want of {device}: {probe.stderr}")
        unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
