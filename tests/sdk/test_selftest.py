"""`tutti selftest` on the plug-ins, each built against the doubles of its SDK."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent / "cli"))

from tutti_command import BIN, Case, environment, main, tutti  # noqa: E402

SDKS = BIN.parent / "tests" / "sdk"
SANITIZED = "TUTTI_SANITIZE:STRING=\n" not in (BIN.parent / "CMakeCache.txt").read_text()
LIBRARY_CALLS = {
    "mlu": {"cnclSend", "cnclRecv", "cnclBroadcast", "cnclAllGather", "cnclAllReduce"},
    "ascend": {"HcclBatchSendRecv", "HcclBroadcast", "HcclAllGather", "HcclAllReduce"},
}

# The slowest checks, which the jobs of one vendor's cards alone make.
BRIEFLY = ("--skip", "collectives.rounds,collectives.types,collectives.any_order,compute")
RANKS = 3 if SANITIZED else 8


def cards(kind: str, count: int) -> list[str]:
    return [f"{kind}:{number}" for number in range(1, count + 1)]


def with_plugins(*sdks: str, **settings: str) -> dict[str, str]:
    plugins = ":".join(str(SDKS / sdk / "plugin") for sdk in sdks)
    return environment(TUTTI_DEVICE_PLUGINS=plugins, DOUBLE_CARDS="9", **settings)


def absence(name: str) -> str | None:
    """The line in which `tutti info` says that it lacks something."""
    lines = tutti("info").stdout.decode().splitlines()
    return next((line for line in lines if line.split()[:2] == [name, "absent"]), None)


class Selftest(Case):
    def selftest(
        self, sdks: list[str], devices: list[str], *options: str, **settings: str
    ) -> tuple[Any, Counter[str]]:
        """Gives the report, and how often each of the SDKs' functions was called."""
        if "opencl" not in devices:
            settings["OCL_ICD_VENDORS"] = "/none"  # every rank would spend a while loading it
        with tempfile.NamedTemporaryFile("r") as file:
            size = ("--size", "64K" if SANITIZED else "256K")
            result = tutti(
                "selftest",
                "--json",
                "--devices",
                ",".join(devices),
                "-n",
                str(len(devices)),
                *size,
                *options,
                env=with_plugins(*sdks, DOUBLE_CALLS=file.name, **settings),
            )
            calls: Counter[str] = Counter()
            for line in file:
                calls[line.split()[0]] += int(line.split()[1])
        report = json.loads(result.stdout)
        self.assertEqual(result.returncode, 1 if report["failures"] else 0, result.stderr)
        return report, calls

    def assert_passes(self, sdks: list[str], devices: list[str], *options: str, library: bool = True) -> None:
        report, calls = self.selftest(sdks, devices, *options)
        self.assertEqual(report["failures"], [])
        for check in ("memory.copies", "streams.order", "collectives.own_plan", "shared.views", "setup.exit"):
            self.assertGreater(report["checks"][check]["passed"], 0, check)
        for kind, wanted in LIBRARY_CALLS.items():
            uses = library and any(device.startswith(kind) for device in devices)
            self.assertEqual(wanted & set(calls), wanted if uses else set())

    def test_mlu_alone(self) -> None:
        self.assert_passes(["neuware"], cards("mlu", RANKS))

    def test_ascend_alone(self) -> None:
        self.assert_passes(["ascend"], cards("ascend", RANKS))

    @unittest.skipIf(SANITIZED, "the job across hosts mixes devices too, in a fraction of the time")
    def test_both_with_cpu_and_opencl(self) -> None:
        if reason := absence("opencl"):
            self.skipTest(reason)
        devices = ["mlu:1", "ascend:1", "cpu", "opencl", "ascend:2", "mlu:2", "mlu:3", "ascend:3"]
        self.assert_passes(["neuware", "ascend"], devices, *BRIEFLY)

    def test_both_across_hosts(self) -> None:
        if reason := absence("ucx"):
            self.skipTest(reason)
        devices = ["mlu:1", "ascend:1", "cpu", "mlu:1", "ascend:1"]
        self.assert_passes(["neuware", "ascend"], devices, "--emulate-hosts", "3+2", *BRIEFLY)

    def test_other_names_and_numbers(self) -> None:
        self.assert_passes(["neuware-older", "ascend-newer"], cards("mlu", 2) + cards("ascend", 2), *BRIEFLY)

    def test_an_ascend_sdk_too_old_for_hccl(self) -> None:
        self.assert_passes(["ascend-older"], cards("ascend", 2), *BRIEFLY, library=False)

    def test_a_faulty_card_fails(self) -> None:
        for sdk, kind, call in (
            ("neuware", "mlu", "cnrtMemcpyAsync_V2"),
            ("ascend", "ascend", "aclrtMemcpyAsync"),
        ):
            report, _ = self.selftest(
                [sdk], cards(kind, 2), "--only", "streams.order", DOUBLE_FAULT=f"{call}:0:2:later"
            )
            self.assertEqual([failure["rank"] for failure in report["failures"]], [1])
            self.assertIn("a planted fault", report["failures"][0]["problem"])

    def test_a_plugin_with_another_sdks_numbers_fails(self) -> None:
        report, _ = self.selftest(
            ["ascend"],
            cards("ascend", 1),
            "--only",
            "memory.copies",
            LD_LIBRARY_PATH=str(SDKS / "ascend-newer" / "lib64"),
        )
        self.assertNotEqual(report["failures"], [])

    def test_only_one_variant_of_hccls_header_is_c(self) -> None:
        for sdk in ("ascend", "ascend-older", "ascend-newer"):
            command = ["cc", "-xc", "-Werror", "-fsyntax-only", f"-I{SDKS / sdk / 'include'}", "-"]
            result = subprocess.run(command, input=b"#include <hccl/hccl.h>\n", capture_output=True)
            self.assertEqual(b"hccl_types.h" in result.stderr, sdk != "ascend", result.stderr)

    def test_info_says_what_has_not_been_tried(self) -> None:
        lines = tutti("info", env=with_plugins("neuware", "ascend")).stdout.decode().splitlines()
        for kind in ("mlu", "ascend"):
            first = next(number for number, line in enumerate(lines) if f"{kind}:8" in line)
            self.assertIn("only against test doubles, not on hardware", lines[first + 2])


if __name__ == "__main__":
    main()
