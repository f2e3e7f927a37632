"""`tutti info`."""

import json
import os
import tempfile
from typing import Any

from tutti_command import Case, environment, main, tutti


def report(**settings: str) -> dict[str, Any]:
    """The JSON report, with each list of named things turned into a dictionary."""
    whole = json.loads(tutti("info", "--json", env=environment(**settings)).stdout.decode())
    return {k: {item["name"]: item for item in v} if isinstance(v, list) else v for k, v in whole.items()}


class Info(Case):
    def test_describes_this_machine(self) -> None:
        found = report()
        self.assertEqual(found["format"], 1)
        self.assertEqual(f"tutti {found['version']}\n".encode(), tutti("--version").stdout)
        self.assertEqual({cpu["number"] for cpu in found["topology"]["cpus"]}, os.sched_getaffinity(0))
        self.assertGreater(found["devices"]["cpu"]["memory_bytes"], 0)
        self.assertEqual(found["backends"]["cuda"]["present"], "cuda:0" in found["devices"])
        self.assertIn("allreduce", found["algorithms"]["two_shot"]["collectives"])

    def test_text_holds_what_json_does(self) -> None:
        found, result = report(), tutti("info")
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        for group in ["devices", "backends", "opencl_platforms", "libraries", "algorithms", "settings"]:
            for item in found[group].values():
                for key in item.keys() & {"name", "model", "detail", "reason", "summary", "help", "vendor"}:
                    self.assertIn(item[key], result.stdout.decode())

    def test_says_why_something_is_absent(self) -> None:
        found = report(TUTTI_BLAS="/no/such/blas.so", CUDA_VISIBLE_DEVICES="")
        self.assertFalse(found["libraries"]["cblas"]["present"])
        self.assertIn("/no/such/blas.so", found["libraries"]["cblas"]["reason"])
        self.assertFalse(found["backends"]["cuda"]["present"])
        self.assertRegex(found["backends"]["cuda"]["reason"], "CUDA|driver")

    def test_describes_opencl_platforms_and_devices(self) -> None:
        found = report(POCL_DEVICES="pthread basic")
        if not found["backends"]["opencl"]["present"]:
            self.skipTest(found["backends"]["opencl"]["reason"])
        devices = [d for name, d in found["devices"].items() if name.startswith("opencl:")]
        self.assertEqual(len(devices), sum(p["device_count"] for p in found["opencl_platforms"].values()))
        for device in devices:
            self.assertIn(device["platform"], found["opencl_platforms"])
            self.assertIn(device["processor"], ["CPU", "GPU", "accelerator"])
            self.assertRegex(device["version"], r"^OpenCL \d")
            for limit in ["allocation_bytes", "group_items", "local_bytes", "constant_bytes"]:
                self.assertGreater(device[limit], 0)

    def test_says_what_to_install_without_an_opencl_driver(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            found = report(OCL_ICD_VENDORS=empty, OCL_ICD_FILENAMES="", TUTTI_DEVICE="opencl:gpu")
        self.assertFalse(found["backends"]["opencl"]["present"])
        self.assertRegex(found["backends"]["opencl"]["reason"], "install .*pocl-opencl-icd")
        self.assertRegex(found["settings"]["TUTTI_DEVICE"]["problem"], 'no device "opencl:gpu".*install')

    def test_shows_settings_in_force(self) -> None:
        found = report(TUTTI_TIMEOUT="5min", TUTTI_SIMD="plain")
        timeout = found["settings"]["TUTTI_TIMEOUT"]
        self.assertEqual([timeout[k] for k in ["value", "default", "set"]], ["5min", "600", True])
        self.assertFalse(found["settings"]["TUTTI_LOG"]["set"])
        self.assertEqual(found["topology"]["simd"], "plain")

    def test_any_bytes_give_valid_json(self) -> None:
        text = "".join(map(chr, range(1, 128))) + "é€𝄞\U0010ffff"
        # Stray, overlong, a surrogate, beyond Unicode, and cut short.
        broken = b"\x80\xff" + b"\xc0\xaf" + b"\xed\xa0\x80" + b"\xf4\x90\x80\x80" + b"\xe2\x82"
        value = os.fsdecode(text.encode() + broken)
        settings = report(TUTTI_TRACE=value, TUTTI_LOG=value)["settings"]
        self.assertEqual(settings["TUTTI_TRACE"]["value"], text + "\ufffd" * len(broken))
        self.assertIn("is not one of", settings["TUTTI_LOG"]["problem"])

    def test_bad_settings_are_all_named_after_the_report(self) -> None:
        bad = {"TUTTI_DEVICE": "tpu", "TUTTI_ALGORITHM": "fast", "TUTTI_SCRATCH": "1K", "TUTTI_TIMEOUT": "-1"}
        result = tutti("info", env=environment(TUTTI_TIMEOTU="5", **bad))
        self.assertEqual(result.returncode, 2)
        self.assertIn(b"TUTTI_DEVICE=tpu", result.stdout)
        self.assertIn(b"did you mean TUTTI_TIMEOUT?", result.stderr)
        for name, value in bad.items():
            self.assertRegex(result.stderr.decode(), f'{name}: .*"{value}"')


main()
