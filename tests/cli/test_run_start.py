"""What `tutti run` gives its ranks, and what it refuses before any starts."""

import os
import resource
import signal
import subprocess
from pathlib import Path

from jobs import JobCase, python, shell
from tutti_command import BIN, TUTTI, environment, main


class Start(JobCase):
    def lines(self, size: int, *arguments: str) -> list[str]:
        result = self.run_job(size, *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        return sorted(result.stdout.decode().splitlines())

    def test_environment(self) -> None:
        script = shell("echo $TUTTI_RANK $TUTTI_SIZE ${TUTTI_DEVICE-none}")
        self.assertEqual(self.lines(2, *script), ["0 2 none", "1 2 none"])
        self.assertEqual(self.lines(3, "--devices", "cpu, auto", *script), ["0 3 cpu", "1 3 auto", "2 3 cpu"])

    def test_each_job_has_its_own_name(self) -> None:
        first, second = (set(self.lines(2, *shell("echo $TUTTI_JOB"))) for _ in range(2))
        self.assertEqual((len(first), len(first | second)), (1, 2))

    def test_ranks_meet_and_leave_no_file(self) -> None:
        result = self.run_job(3, "--devices", "cpu", str(BIN / "allreduce"), env=environment(TMPDIR="."))
        self.assertEqual((result.returncode, result.stderr, os.listdir()), (0, b"", []))

    def test_nested_jobs(self) -> None:
        inner = f"OUTER=$TUTTI_RANK {TUTTI} run -n 2 sh -c 'echo $OUTER.$TUTTI_RANK'"
        self.assertEqual(self.lines(2, *shell(inner)), ["0.0", "0.1", "1.0", "1.1"])

    def test_input_goes_to_rank_0(self) -> None:
        result = self.run_job(3, *shell("echo $TUTTI_RANK $(wc -c)"), input=bytes(300_000))
        self.assertEqual(sorted(result.stdout.splitlines()), [b"0 300000", b"1 0", b"2 0"])

    def test_ranks_inherit_nothing_of_the_launchers(self) -> None:
        for probe in [["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]]:
            alone = subprocess.check_output(probe, text=True).splitlines()
            self.assertEqual(self.lines(2, *probe), sorted(2 * alone))

    def test_odd_callers(self) -> None:
        def be_odd() -> None:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            os.closerange(0, 3)

        result = self.run_job(2, *shell("cat && echo a && echo b >&2 && exit 5"), preexec_fn=be_odd)
        self.assertEqual(result.returncode, 5)

    def test_binding(self) -> None:
        allowed = os.sched_getaffinity(0)

        def shares(size: int, *flags: str) -> list[set[int]]:
            probe = python("print(os.environ['TUTTI_RANK'].zfill(4), *os.sched_getaffinity(0))")
            return [set(map(int, line.split()[1:])) for line in self.lines(size, *flags, *probe)]

        self.assertEqual(shares(2, "--bind", "none"), [allowed, allowed])
        self.assertEqual(shares(1), [allowed])
        if len(allowed) < 2:
            self.skipTest("there is one CPU")
        first, second = shares(2)
        self.assertEqual((first | second, first & second), (allowed, set()))
        self.addCleanup(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, {min(first), min(second)})
        self.assertEqual(shares(4), 2 * [{min(first)}] + 2 * [{min(second)}])

    def test_most_ranks_under_the_usual_limit_on_files(self) -> None:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        size = min(1024, hard // 4 - 8)
        result = self.run_job(
            size,
            *shell("echo $TUTTI_RANK $(ulimit -n)"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)),
        )
        self.assertEqual(set(result.stdout.splitlines()), {b"%d 256" % rank for rank in range(size)})

    def test_too_few_files(self) -> None:
        result = self.run_job(
            100, "echo", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        )
        self.assert_refused(result, 1, "ulimit -Hn) is 64")

    def test_bad_devices(self) -> None:
        self.assert_refused(self.run_job(2, "--devices", "cpu,cuda:999", "echo"), 2, 'no device "cuda:999"')
        for devices in ["", "cpu,", ",cpu", 100 * "x"]:
            self.assert_refused(self.run_job(2, "--devices", devices, "echo"), 2, "is no list of devices")

    def test_bad_settings(self) -> None:
        for name in ["DEVICE", "ALGORITHM", "TIMEOUT", "SCRATCH", "SIMD", "LOG"]:
            result = self.run_job(2, "echo", env=environment(**{f"TUTTI_{name}": "0"}))
            self.assert_refused(result, 2, f"TUTTI_{name}: ")

    def test_programs_that_cannot_run(self) -> None:
        Path("data").write_text("")
        Path("script").write_text("#!/no/such/shell\n")
        Path("script").chmod(0o755)
        self.assert_refused(self.run_job(8, "no-such-program"), 127, '"no-such-program": there is no such')
        self.assert_refused(self.run_job(8, "--keep-going", "./absent"), 127, "No such file")
        self.assert_refused(self.run_job(8, "./script"), 127, "interpreter is missing")
        self.assert_refused(self.run_job(8, "./data"), 126, "Permission denied")
        self.assert_refused(self.run_job(8, "data", env=environment(PATH="/bin")), 127, "put ./ before")


main()
