"""`tutti selftest` finds each flaw of a faulty device, in the right check, and goes on."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from selftests import FAULTY, Report, assert_passed, checks_with, selftest
from tutti_command import PATIENCE, TUTTI, Case, environment, main

ALONE = "--devices faulty:0 -n 1 --size 64K"
PAIR = "--devices faulty:0,faulty:1 -n 2 --size 64K"
WRONG_BYTE = r"is wrong at byte \d+: expected 0x\w\w, got 0x\w\w"


def with_fault(fault: str, flags: str) -> Report:
    return selftest(flags, TUTTI_DEVICE_PLUGINS=FAULTY, FAULT=fault)


class Faults(Case):
    def assert_found(self, report: Report, check: str, problem: str) -> Report:
        """The first failure is that check's, all others are of its section, and every check ran."""
        self.assertEqual((report["status"], report["verdict"]), (1, "failed"))
        first: Report = report["failures"][0]
        self.assertEqual(first["check"], check)
        self.assertRegex(first["problem"], problem)
        self.assertEqual(
            {name.split(".")[0] for name in checks_with(report, "failed")}, {check.split(".")[0]}
        )
        self.assertFalse(checks_with(report, "not_run"))
        return first

    def test_without_a_flaw_all_passes(self) -> None:
        report = with_fault("", PAIR)
        assert_passed(report)
        self.assertEqual(checks_with(report, "absent"), {"compute.kernels", "compute.gemm"})
        self.assertFalse(checks_with(report, "passed") & checks_with(report, "absent"))

    def test_flaws_of_one_device(self) -> None:
        for fault, check, problem in [
            (
                "drops_a_byte",
                "memory.interior",
                "the device's buffer is wrong at byte 16383: .*; 1 of 16384 differ",
            ),
            ("overruns", "memory.interior", "the guard after the device's buffer is wrong at byte 0"),
            ("runs_out_of_order", "streams.order", WRONG_BYTE),
            ("always_idle", "streams.query", WRONG_BYTE),
            ("event_does_not_wait", "streams.events", WRONG_BYTE),
            ("milliseconds", "streams.elapsed", r"expected from 0\.01 to .* s, got \d\d"),
            ("follows_nothing", "streams.waits", WRONG_BYTE),
            ("wraps_another_queue", "streams.wrapped", WRONG_BYTE),
        ]:
            with self.subTest(fault):
                self.assert_found(
                    with_fault(fault, f"{ALONE} --only memory.interior,streams"), check, problem
                )

    def test_a_driver_for_one_thread(self) -> None:
        report = with_fault("serves_one_thread", f"{ALONE} --only memory.sizes,streams.threads")
        failure = self.assert_found(report, "streams.threads", "this thread has no device")
        self.assertEqual(failure["during"], "a new thread copies without a stream")

    def test_flaws_between_ranks(self) -> None:
        chosen = "--only streams.order,collectives.equal,collectives.any_order,shared.device_homes"
        for fault, check, problem in [
            ("vendor_flips_a_bit", "collectives.equal", "the output is wrong at element 1250: .*; 1 of"),
            (
                "vendor_sums_wrong",
                "collectives.any_order",
                r"at element 100: expected 0x\w{16} \(-?\d+\), got",
            ),
            ("vendor_sums_in_float32", "collectives.any_order", "is wrong at element 0"),
            ("loses_some_pages", "shared.device_homes", WRONG_BYTE),
        ]:
            with self.subTest(fault):
                self.assert_found(with_fault(fault, f"{PAIR} {chosen}"), check, problem)

    def test_a_mixed_job_reaches_the_vendors_library(self) -> None:
        report = with_fault(
            "vendor_sums_wrong", "--devices cpu,faulty:1,faulty:0 --only collectives.any_order"
        )
        failure = self.assert_found(report, "collectives.any_order", "at element 100")
        self.assertEqual(failure["rank"], 1)
        self.assertIn("in a part of 2", failure["during"])

    def test_a_library_that_calls_do_without_is_a_failure(self) -> None:
        report = with_fault("vendor_does_not_join", f"{PAIR} --only collectives.unequal,collectives.vendor")
        self.assert_found(report, "collectives.vendor", "there is no link between the cards")
        self.assertIn("goes on without FCCL", report["warning"])

    def test_a_library_that_was_given_no_call_has_not_passed(self) -> None:
        flags = f"{PAIR} --only collectives.vendor"
        [absence] = with_fault("one_identity", flags)["absences"]
        self.assertIn("FCCL was given no call", absence["reason"])
        report = selftest(
            flags, TUTTI_DEVICE_PLUGINS=FAULTY, FAULT="vendor_does_not_join", TUTTI_ALGORITHM="one_shot"
        )
        self.assert_found(report, "collectives.vendor", "there is no link between the cards")

    def test_the_given_command_repeats_a_failure(self) -> None:
        for fault, flags in [
            ("drops_a_byte", "--devices cpu,faulty:1 --only memory.pinned,memory.interior"),
            ("vendor_flips_a_bit", f"{PAIR} --only collectives.barrier,collectives.in_place"),
        ]:
            [first] = with_fault(fault, flags)["failures"]
            [again] = with_fault(fault, first["repeat"].removeprefix("tutti selftest"))["failures"]
            for member in "check", "device", "during":
                self.assertEqual(again[member], first[member])
            self.assertEqual(again["problem"].split(":")[0], first["problem"].split(":")[0])

    def test_crashes(self) -> None:
        chosen = "--only streams.elapsed,streams.waits,collectives.unequal,shared.locks"
        for fault, check, ranks, held_up in [
            ("crashes_in_elapsed", "streams.elapsed", [0, 1], []),
            ("vendor_crashes", "collectives.unequal", [1], [0]),
            ("crashes_at_exit", "setup.exit", [0, 1], []),
        ]:
            with self.subTest(fault):
                failure = self.assert_found(
                    with_fault(fault, f"{PAIR} {chosen}"), check, r"signal 11 \(SIGSEGV\)"
                )
                self.assertEqual(
                    (failure["kind"], failure["ranks"], failure["held_up"]), ("crash", ranks, held_up)
                )
                self.assertIn("the driver's last words", failure["output"])

    def test_hangs(self) -> None:
        flags = f"{PAIR} --timeout 3 --only streams.elapsed,collectives.unequal,shared.locks"
        with ThreadPoolExecutor() as pool:
            alone, together = pool.map(with_fault, ["hangs_in_elapsed", "vendor_hangs"], [flags] * 2)
        self.assertEqual(self.assert_found(alone, "streams.elapsed", "stalled for")["kind"], "stall")
        self.assert_found(together, "collectives.unequal", "stalled for|has not finished in 3 s")

    def test_a_device_that_does_not_open_leaves_the_others_to_be_tested(self) -> None:
        report = with_fault("second_does_not_open", f"{PAIR} --only memory.sizes,shared.locks")
        [failure] = report["failures"]
        self.assertEqual((report["status"], failure["check"], failure["rank"]), (1, "setup.open", 1))
        self.assertIn("the card is in use", failure["problem"])
        sizes = report["checks"]["memory.sizes"]
        self.assertEqual((sizes["passed"], sizes["not_run"]), (1, 1))
        self.assertIn("shared.locks", checks_with(report, "not_run"))

    def test_a_crash_in_discovery_leaves_the_others_to_be_tested(self) -> None:
        report = with_fault("crashes_in_discovery", "--only memory.sizes --size 1K")
        failure = self.assert_found(report, "setup.survey", "SIGSEGV")
        self.assertIn("back end faulty", failure["during"])
        self.assertIn("memory.sizes", checks_with(report, "passed"))

    def test_an_interrupted_run_still_reports(self) -> None:
        with subprocess.Popen(
            [TUTTI, "selftest", "--json", *ALONE.split(), "--only", "streams", "--timeout", "inf"],
            env=environment(TUTTI_DEVICE_PLUGINS=FAULTY, FAULT="hangs_in_elapsed"),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            assert process.stderr
            self.assertEqual(process.stderr.readline(), b"the driver hangs\n")
            process.send_signal(signal.SIGINT)
            report = json.loads(process.communicate(timeout=PATIENCE)[0])
        self.assertEqual(
            (process.returncode, report["verdict"], report["interrupted"]), (1, "incomplete", True)
        )
        self.assertIn("streams.events", checks_with(report, "passed"))
        self.assertLessEqual({"streams.elapsed", "streams.threads"}, checks_with(report, "not_run"))


main()
