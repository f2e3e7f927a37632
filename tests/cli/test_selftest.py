"""`tutti selftest` on sound devices: its flags, its jobs and its report."""

import json
import re
import shutil
import socket
import subprocess

from selftests import FAULTY, SANITIZED, assert_passed, checks_with, processors, selftest
from tutti_command import PATIENCE, TUTTI, Case, environment, main, tutti

# As tests/compute/quick_compiler.h has it, so that CLBlast's kernels are compiled once for all tests.
QUICK_COMPILER = {
    "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable",
    "POCL_WORK_GROUP_METHOD": "loops",
    "POCL_WORK_GROUP_SPECIALIZATION": "0",
}
ALL_CHECKS = [line.split()[0] for line in tutti("selftest", "--list").stdout.decode().splitlines()]
SETUP = {"setup.survey", "setup.open", "setup.exit"}


class SoundDevices(Case):
    def opencl(self) -> str:
        for name, processor in processors().items():
            if name.startswith("opencl") and processor == "CPU":
                return name
        self.skipTest("PoCL is not installed")

    def test_cpu(self) -> None:
        report = selftest("--devices cpu" + (" --size 64K --skip compute.kernels" if SANITIZED else ""))
        assert_passed(report)
        self.assertEqual([rank["device"] for rank in report["ranks"]], ["cpu"] * 3)
        lacking = {"memory.peers", "streams.peers", "streams.wrapped", "collectives.vendor"}
        self.assertEqual(checks_with(report, "absent") - {"compute.kernels", "compute.gemm"}, lacking)
        self.assertFalse(checks_with(report, "passed") & lacking)

    def test_opencl(self) -> None:
        if SANITIZED:
            self.skipTest("PoCL compiles slowly under a sanitizer")
        report = selftest(f"--devices {self.opencl()} -n 2 --size 1M", **QUICK_COMPILER)
        assert_passed(report)
        self.assertEqual(list(report["checks"]), ALL_CHECKS)
        self.assertLessEqual(checks_with(report, "absent"), {"collectives.vendor", "compute.gemm"})

    def test_mixed_on_two_hosts(self) -> None:
        if b"absent" in re.findall(rb"\n  ucx .*", tutti("info").stdout)[0]:
            self.skipTest("UCX is not installed")
        skipped = "compute" + (",collectives.types,collectives.rounds,streams" if SANITIZED else "")
        devices = f"cpu,{self.opencl()},faulty:0,faulty:1"
        flags = f"--devices {devices} --emulate-hosts 2 --size 64K --skip {skipped}"
        report = selftest(flags, TUTTI_DEVICE_PLUGINS=FAULTY)
        assert_passed(report)
        self.assertEqual(report["checks"]["memory.peers"]["passed"], 4)
        self.assertEqual(report["checks"]["collectives.vendor"]["passed"], 1)

    def test_one_rank(self) -> None:
        report = selftest("--devices cpu -n 1 --only collectives,shared --size 1K")
        assert_passed(report)
        self.assertIn("collectives.mismatch", checks_with(report, "absent"))

    def test_the_users_order_is_respected(self) -> None:
        flags = "--devices cpu -n 5 --only collectives.equal"
        assert_passed(selftest(flags, TUTTI_ALGORITHM="allreduce=ring", TUTTI_REDUCE_ORDER="any"))


class Jobs(Case):
    def devices_of(self, flags: str, **settings: str) -> list[str]:
        report = selftest(f"--only setup.open {flags}", TUTTI_DEVICE_PLUGINS=FAULTY, **settings)
        assert_passed(report)
        return [rank["device"] for rank in report["ranks"]]

    def test_without_flags_every_device_gets_a_rank(self) -> None:
        self.assertEqual(set(self.devices_of("")), {*processors(), "faulty:0", "faulty:1"})

    def test_lists_are_dealt_round(self) -> None:
        self.assertEqual(self.devices_of("--devices faulty,cpu"), ["faulty:0", "cpu"] * 2)
        self.assertEqual(self.devices_of("", TUTTI_DEVICE="faulty:auto"), ["faulty:0", "faulty:1"] * 2)

    def test_a_kind_in_a_list_gets_a_rank_for_every_card(self) -> None:
        self.assertEqual(self.devices_of("--devices faulty:auto,cpu"), ["faulty:0", "faulty:1", "cpu"])

    def test_emulated_hosts_decide_the_ranks(self) -> None:
        self.assertEqual(self.devices_of("--devices cpu --emulate-hosts 1+1"), ["cpu"] * 2)

    def run_under(self, *launcher: str, fault: str = "") -> subprocess.CompletedProcess[bytes]:
        flags = (
            "--as-rank --json --devices faulty:auto --only streams.elapsed,collectives.any_order,shared.locks"
        )
        return subprocess.run(
            [*launcher, "-n", "2", TUTTI, "selftest", *flags.split()],
            env=environment(TUTTI_DEVICE_PLUGINS=FAULTY, FAULT=fault),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE,
        )

    def test_under_a_launcher_a_crash_does_not_end_the_job(self) -> None:
        result = self.run_under(TUTTI, "run", fault="vendor_crashes")
        report = json.loads(result.stdout)
        [failure] = report["failures"]
        self.assertEqual(result.returncode, 1)
        self.assertEqual(
            (failure["check"], failure["rank"], failure["kind"]), ("collectives.any_order", 1, "crash")
        )
        self.assertIn("--as-rank", failure["repeat"])
        self.assertIn("shared.locks", checks_with(report, "passed"))

    def test_under_mpirun(self) -> None:
        if not shutil.which("mpirun.mpich"):
            self.skipTest("MPICH is not installed")
        result = self.run_under("mpirun.mpich")
        report = json.loads(result.stdout)
        assert_passed(report | {"status": result.returncode})
        self.assertEqual([rank["device"] for rank in report["ranks"]], ["faulty:0", "faulty:1"])


class Flags(Case):
    def listed(self, *flags: str) -> set[str]:
        return set(re.findall(r"^\S+", tutti("selftest", "--list", *flags).stdout.decode(), re.MULTILINE))

    def test_choosing_checks(self) -> None:
        self.assertEqual(
            self.listed("--only", "streams.events, memory.sizes"), SETUP | {"streams.events", "memory.sizes"}
        )
        shared = {name for name in ALL_CHECKS if name.startswith("shared.")}
        chosen = self.listed("--only", "shared", "--skip", "shared.locks")
        self.assertEqual(chosen, SETUP | {"setup.join"} | shared - {"shared.locks"})

    def test_mistakes(self) -> None:
        for line, text in [
            ("--only stream", "did you mean streams?"),
            ("--only events", "did you mean streams.events?"),
            ("--skip memory,%s", '--skip: there is no section or check "%s"'),
            ("--only memory,", 'no section or check ""'),
            ("--only memory --skip memory", "leaves no check"),
            ("--devices cpu,,cpu", "is no list of devices"),
            ("--devices cpu,faulty:2", '"faulty:2"'),
            ("--size 1", "not from 1K"),
            ("--timeout 0", "--timeout"),
            ("-n 3 --emulate-hosts 2+2", "--emulate-hosts"),
            ("-n 2 --as-rank", "launcher"),
            ("--as-worker 90 91 0", "is for the processes that the self-test starts"),
        ]:
            with self.subTest(line):
                result = tutti("selftest", *line.split(), env=environment(TUTTI_DEVICE_PLUGINS=FAULTY))
                self.assert_refused(result, 2, text)
        self.assert_refused(tutti("selftest", env=environment(TUTTI_SCRATCH="lots")), 2, "TUTTI_SCRATCH")


class Text(Case):
    def test_a_report_says_what_a_bug_needs_and_no_more(self) -> None:
        home = FAULTY.rsplit("/", 3)[0]
        settings = environment(
            TUTTI_DEVICE_PLUGINS=FAULTY,
            TUTTI_JOB_KEY="open-sesame-0123456789",
            TUTTI_ROOT="secret-host:1234",
            HOME=home,
            FAULT="vendor_does_not_join",
        )
        flags = "--devices faulty:0,faulty:1 -n 2 --only collectives.vendor,compute.gemm"
        result = tutti("selftest", *flags.split(), env=settings)
        report = result.stdout.decode()
        self.assertEqual(result.returncode, 1)
        for line in [
            r"tutti +\d+\.\d+\.\d+, built by .*\d",
            r"system +.*Linux \d.*",
            r"devices +faulty:0 and 1 more, ranks 0-1: Faulty 1, 1 GiB, driver 4\.5",
            r"libraries .*FCCL \(version 6\.7\)",
            r"settings +TUTTI_DEVICE_PLUGINS=~/cli/selftest/faulty\.so",
            r" +TUTTI_JOB_KEY=\(hidden\)",
            r"compute +0 +0 +2 +0",
            r"absent: compute\.gemm on faulty: .*BLAS.*",
            r"FAILED: collectives\.vendor on rank 0 \(faulty:0\).*",
            r"  problem .* rank \d failed: .*there is no link between the cards",
            r"tutti selftest FAILED on faulty: 6 passed, 1 failed, 2 absent, 0 not run, in .* s",
        ]:
            self.assertRegex(report, re.compile(f"^{line}.*$", re.MULTILINE))
        for needless in ["cublas", "sesame", "secret-host", home, "pid ", f"({socket.gethostname()}"]:
            self.assertNotIn(needless, report)

    def test_a_back_end_that_has_not_met_its_hardware_says_so(self) -> None:
        plugin = FAULTY.replace("cli/selftest/faulty.so", "sdk/neuware/plugin")
        settings = environment(TUTTI_DEVICE_PLUGINS=plugin)
        result = tutti("selftest", "--devices", "mlu:0", "-n", "1", "--only", "setup.open", env=settings)
        self.assertRegex(
            result.stdout, rb"\nnote .* mlu has run only against test doubles, not on hardware\n"
        )


main()
