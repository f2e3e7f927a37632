"""How `tutti run` passes output on, and how it behaves on a terminal."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from jobs import JobCase, Reader, python, shell
from tutti_command import PATIENCE, main, wait_until


class Pipes(JobCase):
    def test_lines_stay_whole_and_in_order(self) -> None:
        script = """
rank = os.environ["TUTTI_RANK"].encode()
for fd in 1, 2:
    text = b"".join(b"%d %s %d %s\\n" % (fd, rank, i, rank * (i % 200)) for i in range(2000))
    for at in range(0, len(text), 37):
        os.write(fd, text[at : at + 37])
"""
        lines = self.run_job(4, *python(script), stderr=subprocess.STDOUT).stdout.splitlines()
        self.assertEqual(len(lines), 16000)
        for fd in 1, 2:
            for rank in b"0", b"1", b"2", b"3":
                wanted = [b"%d %s %d %s" % (fd, rank, i, rank * (i % 200)) for i in range(2000)]
                self.assertTrue([line for line in lines if line[:3] == wanted[0][:3]] == wanted)

    def test_streams_stay_apart(self) -> None:
        result = self.run_job(2, *shell("echo out; echo error >&2"))
        self.assertEqual((result.stdout, result.stderr), (b"out\nout\n", b"error\nerror\n"))

    def test_a_pause_does_not_break_a_line(self) -> None:
        script = "if rank 0; then printf a; touch begun; await said; echo b; "
        script += "else await begun; sleep 0.3; echo c; sleep 0.05; touch said; fi"
        self.assertEqual(sorted(self.run_job(2, *shell(script)).stdout.split()), [b"ab", b"c"])

    def test_long_lines(self) -> None:
        result = self.run_job(3, *shell("head -c 5000000 /dev/zero | tr '\\0' $TUTTI_RANK; echo"))
        self.assertTrue(sorted(result.stdout.split()) == [5_000_000 * d for d in (b"0", b"1", b"2")])

    def test_last_lines_without_a_newline(self) -> None:
        self.assertEqual(self.run_job(3, "printf", "end").stdout, b"end\nend\nend")

    def test_one_writer_passes_unchanged(self) -> None:
        noise = random.Random(1).randbytes(1 << 20)
        data = noise + bytes(40 << 20) + noise
        self.assertTrue(self.run_job(2, "cat", input=data).stdout == data)

    def test_progress_shows_before_its_line_ends(self) -> None:
        _, reader = self.start_watched(1, *shell("printf '1%%\\r2%%\\r'; await seen; echo done"))
        reader.expect(b"2%\r")
        Path("seen").touch()
        reader.expect(b"^1%\r2%\rdone\n")

    def test_reader_leaves(self) -> None:
        launcher, reader = self.start_watched(2, "yes")
        reader.expect(b"y\n")
        assert launcher.stdout
        launcher.stdout.close()
        self.assertEqual(launcher.wait(PATIENCE), 128 + signal.SIGPIPE)

    def test_slow_reader_loses_nothing(self) -> None:
        for blocking in True, False:
            ours, theirs = os.pipe()
            os.set_blocking(theirs, blocking)
            launcher = self.start(2, "seq", "50000", stdout=theirs)
            os.close(theirs)
            time.sleep(0.2)
            with open(ours, "rb") as lines:
                self.assertEqual(sum(map(int, lines)), 50000 * 50001)
            self.assertEqual(launcher.wait(PATIENCE), 0)

    def test_stuck_reader_delays_neither_supervision_nor_an_interrupt(self) -> None:
        script = "if rank 0; then echo $$ >new; mv new pid; exec yes; fi; sleep 0.2; exit 3"
        launcher = self.start(2, *shell(script))
        wait_until(Path("pid").exists, "rank 0 started")
        self.assert_all_end([Path("pid").read_bytes()])
        launcher.terminate()
        self.assertEqual(launcher.wait(PATIENCE), 3)

    def test_full_disk(self) -> None:
        with open("/dev/full", "wb") as full:
            result = self.run_job(2, "seq", "100000", stdout=full)
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"standard output: No space left", result.stderr)


class Terminal(JobCase):
    def test_stdio_buffers_by_lines_and_order_is_kept(self) -> None:
        script = "echo 1; echo 2 >&2; echo 3; (echo 4; await seen) | sed s/4/stdio/"
        launcher, screen = self.start_on_terminal(1, *shell(script))
        screen.expect(b"^1\r\n2\r\n3\r\nstdio\r\n")
        Path("seen").touch()
        self.assertEqual(launcher.wait(PATIENCE), 0)

    def test_rank_0_prompts_and_reads(self) -> None:
        script = "rank 0 || exit 0; printf 'name? '; read name; echo hello $name"
        launcher, screen = self.start_on_terminal(2, *shell(script))
        screen.expect(rb"name\? ")
        os.write(screen.fd, b"you\n")
        screen.expect(b"hello you\r\n")
        self.assertEqual(launcher.wait(PATIENCE), 0)

    def test_ctrl_c_arrives_once_and_a_second_kills(self) -> None:
        script = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready")
while signal.sigwait([signal.SIGINT]):
    print("interrupted")
"""
        launcher, screen = self.start_on_terminal(2, *python(script))
        self.press_ctrl_c(screen, b"ready")
        self.press_ctrl_c(screen, b"interrupted")
        screen.expect(b"SIGKILL")
        self.assertEqual(launcher.wait(PATIENCE), 128 + signal.SIGKILL)
        self.assertEqual(screen.seen.count(b"interrupted"), 2)

    def press_ctrl_c(self, screen: Reader, after: bytes) -> None:
        screen.expect(after, 2)
        time.sleep(0.3)
        os.write(screen.fd, b"\x03")


main()
