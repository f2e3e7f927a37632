"""What the tests of `tutti selftest` share."""

from __future__ import annotations

import json
import sys
from typing import Any

from tutti_command import BIN, environment, tutti

FAULTY = str(BIN.parent / "tests/cli/selftest/faulty.so")
SANITIZED = "\nTUTTI_SANITIZE:STRING=\n" not in (BIN.parent / "CMakeCache.txt").read_text()

Report = dict[str, Any]


def selftest(flags: str, **settings: str) -> Report:
    """The JSON report, with the exit status as its member "status"."""
    result = tutti("selftest", "--json", *flags.split(), env=environment(**settings))
    if not result.stdout:
        raise AssertionError(f"status {result.returncode}: {result.stderr.decode()}")
    report: Report = json.loads(result.stdout)
    return report | {"status": result.returncode}


def checks_with(report: Report, result: str) -> set[str]:
    return {name for name, counts in report["checks"].items() if counts[result]}


def assert_passed(report: Report) -> None:
    if (report["status"], report["verdict"]) != (0, "passed") or report["failures"]:
        raise AssertionError(json.dumps(report["failures"] or report, indent=2))


def processors() -> dict[str, str]:
    """Whether each of this machine's devices is a CPU, a GPU or an accelerator."""
    devices = json.loads(tutti("info", "--json").stdout)["devices"]
    return {device["name"]: device["processor"] for device in devices}


def skip_all(reason: str) -> None:
    print("skipped:", reason)
    sys.exit(77)
