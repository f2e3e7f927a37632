"""How jobs end: failures, signals, and what is left afterwards."""

import os
import signal
import time
from pathlib import Path

from jobs import JobCase, python, shell, state
from tutti_command import BIN, PATIENCE, TUTTI, environment, main, wait_until

# For ranks' scripts: `after N` waits until rank N, which called `known`, has been reaped.
ORDER = (
    "known() { echo $$ >new$TUTTI_RANK; mv new$TUTTI_RANK pid$TUTTI_RANK; }; known; "
    "after() { await pid$1; while [ -e /proc/$(cat pid$1) ]; do sleep 0.01; done; sleep 0.05; }; "
)

# Prints four ids: the rank's, a child's, an orphan's, and that of one which left for a session of its own.
FAMILY = "echo $$; sleep 300 & echo $!; (sleep 300 & echo $!); setsid sh -c 'echo $$; exec sleep 300' & "


def in_turn(*scripts: str) -> list[str]:
    """Rank i runs scripts[i]."""
    return shell(ORDER + "".join(f"if rank {i}; then {script}; fi; " for i, script in enumerate(scripts)))


class Failures(JobCase):
    def test_first_failure_is_named_after_its_last_words(self) -> None:
        result = self.run_job(3, *in_turn("after 2; kill -SEGV $$", "after 2", "echo oops >&2; exit 1"))
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, rb"^oops\n.* rank 2 \(pid \d+\) exited with status 1; then rank 0 fa")

    def test_death_outranks_the_peer_that_noticed_it(self) -> None:
        # Rank 1's memory takes a while to free, during which rank 0 sees that it is dying, and exits.
        script = """
if os.environ["TUTTI_RANK"] == "1":
    ballast = b"x" * (300 << 20)
    os.symlink(f"/proc/{os.getpid()}/cmdline", "victim")
    os.kill(os.getpid(), signal.SIGKILL)
while not os.path.islink("victim") or os.path.exists("victim") and open("victim").read():
    pass
os._exit(1)
"""
        result = self.run_job(2, *python(script))
        self.assertEqual(result.returncode, 128 + signal.SIGKILL)
        self.assertRegex(result.stderr, rb"rank 1 \(pid \d+\) was killed by signal 9 \(SIGKILL\)")

    def test_survivors_get_term_and_then_kill(self) -> None:
        stubborn = "trap 'echo term' TERM; touch ready; while :; do sleep 1; done"
        result = self.run_job(3, *in_turn("await ready; exit 7", stubborn, "exec sleep 300"))
        self.assertEqual((result.returncode, result.stdout), (7, b"term\n"))
        self.assertIn(b"status 7; ranks 1-2 had to be stopped", result.stderr)

    def test_waiting_ranks_hear_of_any_end(self) -> None:
        for status in 0, 4:
            job = in_turn(f"exec {BIN}/allreduce", f"exit {status}")
            result = self.run_job(2, *job, env=environment(TUTTI_DEVICE="cpu"))
            self.assertRegex(result.stderr.splitlines()[0], b"rank 1 .*exited with status %d" % status)
            self.assertEqual(result.returncode, status or 1)


class KeepGoing(JobCase):
    def test_survivors_finish(self) -> None:
        job = in_turn("exit 3", "after 0; kill -KILL $$", "after 1; sleep 2; echo finished")
        result = self.run_job(3, "--keep-going", *job)
        self.assertEqual((result.returncode, result.stdout), (0, b"finished\n"))
        self.assertRegex(
            result.stderr, rb"rank 0 .*status 3; the others go on\n.*rank 1 .*\n.*lost ranks 0-1"
        )

    def test_a_survivor_fails(self) -> None:
        job = in_turn("kill -KILL $$", "after 0; exit 1", "after 1")
        self.assertEqual(self.run_job(3, "--keep-going", *job).returncode, 128 + signal.SIGKILL)

    def test_nobody_outlives_the_loss(self) -> None:
        self.assertEqual(self.run_job(2, "--keep-going", *in_turn("exit 0", "after 0; exit 3")).returncode, 3)

    def test_an_interrupted_job_has_not_finished(self) -> None:
        job = in_turn("echo ready; exec sleep 300", "trap 'after 0; exit 0' TERM; echo ready; sleep 300")
        launcher, reader = self.start_watched(2, "--keep-going", *job)
        reader.expect(b"ready", 2)
        time.sleep(0.1)
        launcher.terminate()
        self.assertEqual(launcher.wait(PATIENCE), 128 + signal.SIGTERM)


class Signals(JobCase):
    def test_each_arrives_once_even_if_sent_to_the_group(self) -> None:
        script = """
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while (number := signal.sigwait(signal.valid_signals())) != signal.SIGUSR2:
    print(number.name, flush=True)
"""
        launcher, reader = self.start_watched(2, *python(script))
        reader.expect(b"ready", 2)
        sent = [signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGTERM]
        for number in sent:
            os.killpg(launcher.pid, number)
            reader.expect(number.name.encode(), 2)
        launcher.send_signal(signal.SIGUSR2)
        rest = launcher.communicate(timeout=PATIENCE)[0]
        self.assertEqual((launcher.returncode, (reader.seen + rest).count(b"SIG")), (0, 2 * len(sent)))

    def test_background_job_of_a_script_under_nohup(self) -> None:
        def ignore() -> None:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)

        launcher, reader = self.start_watched(2, *shell("echo ready; exec sleep 300"), preexec_fn=ignore)
        reader.expect(b"ready", 2)
        time.sleep(0.1)
        launcher.send_signal(signal.SIGHUP)
        time.sleep(0.1)
        launcher.send_signal(signal.SIGINT)
        self.assertEqual(launcher.wait(PATIENCE), 128 + signal.SIGINT)

    def test_suspend_and_resume(self) -> None:
        job = shell("echo $$; exec sleep 300")
        launcher, reader = self.start_watched(2, *job, start_new_session=False, preexec_fn=os.setpgrp)
        pids = [launcher.pid, *map(int, reader.expect(rb"(\d+)\n", 2))]
        launcher.send_signal(signal.SIGTSTP)
        wait_until(lambda: all(state(pid) == "T" for pid in pids), "all stopped")
        launcher.send_signal(signal.SIGCONT)
        wait_until(lambda: all(state(pid) == "S" for pid in pids), "all went on")


class NothingLeft(JobCase):
    def test_after_success(self) -> None:
        launcher, reader = self.start_watched(2, *shell(FAMILY + "await seen"))
        pids = reader.expect(rb"(\d+)\n", 8)
        Path("seen").touch()
        self.assertEqual(launcher.wait(PATIENCE), 0)
        self.assertEqual([pid for pid in pids if Path("/proc", pid.decode()).exists()], [])

    def test_after_a_kill(self) -> None:
        for victim in "launcher", "group", "keeper":
            with self.subTest(victim):
                launcher, reader = self.start_watched(2, *shell(FAMILY + "echo $PPID keeps; wait"))
                pids, keeper = reader.expect(rb"(\d+)\n", 8), reader.expect(rb"(\d+) keeps")[0]
                target = {"launcher": launcher.pid, "group": -launcher.pid, "keeper": int(keeper)}[victim]
                os.kill(target, signal.SIGKILL)
                self.assert_all_end([*pids, keeper])
                self.assertIn(launcher.wait(PATIENCE), [-signal.SIGKILL, 128 + signal.SIGKILL])

    def test_after_a_kill_of_nested_jobs(self) -> None:
        launcher, reader = self.start_watched(2, TUTTI, "run", "-n", "2", *shell(FAMILY + "wait"))
        pids = reader.expect(rb"(\d+)\n", 16)
        launcher.kill()
        self.assert_all_end(pids)


main()
