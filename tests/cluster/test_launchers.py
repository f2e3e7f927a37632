"""Real launchers start jobs. Each test is skipped where its launcher is not installed."""

import os
import shutil
import subprocess
from pathlib import Path

from cluster import BUILD, RANK, RIG, SANITIZED, TUTTI, Case, Process, main, reports, wait_until

HERE = Path(__file__).resolve().parent
OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
# libpmix leaks a few bytes of its own.
OPEN_MPI += ["-x", "LSAN_OPTIONS=detect_leaks=0"]
MPICH = ["mpirun.mpich"]


class LauncherCase(Case):
    def require(self, *programs: str) -> None:
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"{program} is not on the PATH (`scripts/setup.sh launchers` installs it)")

    def script(self, name: str, body: str) -> str:
        path = Path(self.folder, name)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return str(path)


class Mpirun(LauncherCase):
    def setUp(self) -> None:
        super().setUp()
        self.require(OPEN_MPI[0], MPICH[0])

    def test_on_two_hosts(self) -> None:
        shell = self.script("remote", f'exec {RIG} shell "$@"')
        for launcher in [
            [
                *OPEN_MPI,
                "--mca",
                "plm_rsh_agent",
                shell,
                "--mca",
                "rtc",
                "^hwloc",
                "--host",
                "node0:2,node1:1",
            ],
            [*MPICH, "-launcher", "rsh", "-launcher-exec", shell, "-hosts", "node0:2,node1:1"],
        ]:
            with self.subTest(launcher[0]):
                job = self.start(0, *launcher, "-n", "3", RANK, "twice")
                self.assertEqual(self.output(job), reports("0,0,1"))

    def test_a_late_rank_is_named(self) -> None:
        late = self.script(
            "late",
            '[ "$PMI_RANK$PMIX_RANK" != $1 ] || until [ -e go ]; do sleep 0.01; done\n' f"exec {RANK} report",
        )
        for launcher, rank in (OPEN_MPI, 2), (MPICH, 0):
            job = self.start(0, *launcher, "-n", "3", late, str(rank), TUTTI_WARN_AFTER="0.5")
            wait_until(lambda job=job: "still waiting for rank" in job.err(), "a rank warned")
            self.assertRegex(job.err(), rf"still waiting for ranks? [-\d,]*{rank}\b")
            Path(self.folder, "go").touch()
            self.assertEqual(self.output(job), reports("0,0,0"))
            Path(self.folder, "go").unlink()

    def test_the_program_may_use_mpi_too(self) -> None:
        if SANITIZED:
            self.skipTest("MPI's own leaks would fail it")
        self.require("mpicc.openmpi", "mpicc.mpich")
        program, library = f"{self.folder}/with_mpi", BUILD / "lib"
        for launcher, orders in (OPEN_MPI, ["tImtmFt", "ImtmF"]), (MPICH, ["tImtmF", "ImtmF"]):
            subprocess.run(
                [
                    launcher[0].replace("mpirun", "mpicc"),
                    HERE / "programs" / "with_mpi.c",
                    "-o",
                    program,
                    f"-I{HERE.parent.parent}/include",
                    f"-L{library}",
                    f"-Wl,-rpath,{library}",
                    "-ltutti",
                ],
                check=True,
            )
            for order in orders:
                with self.subTest(launcher[0], order=order):
                    job = self.start(0, *launcher, "-n", "2", program, order)
                    self.assertEqual(self.output(job), [str(2 * (len(order) - 2))] * 2)
        job = self.start(0, *MPICH, "-n", "2", program, "IFt")
        self.output(job)
        self.assertIn("MPI_Finalize has been called", job.err())

    def test_the_innermost_launcher_wins(self) -> None:
        run = [TUTTI, "run"]
        for outer, inner in (run, OPEN_MPI), (run, MPICH), (OPEN_MPI, run), (MPICH, run), (OPEN_MPI, MPICH):
            with self.subTest(outer=outer[0], inner=inner[0]):
                job = self.start(0, *outer, "-n", "1", *inner, "-n", "2", RANK, "report")
                self.assertEqual(self.output(job), reports("0,0"))
        job = self.start(
            0, *MPICH, "-n", "2", RANK, "report", TUTTI_RANK="1", TUTTI_SIZE="5", TUTTI_ROOT="node0:1"
        )
        self.assertEqual(self.output(job), reports("0,0"))


class Torchrun(LauncherCase):
    def torchrun(self, node: int, *flags: str, **settings: str) -> Process:
        self.require("torchrun")
        if SANITIZED:
            self.skipTest("Variables covers the same code far sooner")
        # Debian 12's torchrun fails on its own defaults for these. No rank has this number.
        flags += "--redirects=9:1", "--tee=9:1"
        return self.start(
            node, "torchrun", *flags, "--no_python", RANK, "twice", OMP_NUM_THREADS="1", **settings
        )

    def test_on_one_node(self) -> None:
        job = self.torchrun(2, "--nproc_per_node=3")
        self.assertEqual(self.output(job), reports("0,0,0"))
        self.assertFalse(Path(self.folder, ".config", "tutti").exists())

    def test_on_two_nodes(self) -> None:
        flags = "--nnodes=2", "--nproc_per_node=2", "--master_addr=node0", "--master_port=29500"
        jobs = [self.torchrun(node, f"--node_rank={node}", *flags) for node in range(2)]
        self.assertEqual(self.output(*jobs), reports("0,0,1,1"))


class Variables(LauncherCase):
    """Launchers on several nodes, by the variables that they set."""

    def slurm(self, rank: int, job: str = "7", **settings: str) -> Process:
        step = {"NUM_TASKS": "2", "NUM_NODES": "2", "ID": "0", "NODELIST": "node[0-1]"}
        settings |= {f"SLURM_STEP_{name}": value for name, value in step.items()}
        return self.start(rank, RANK, "twice", SLURM_PROCID=str(rank), SLURM_JOB_ID=job, **settings)

    def torch(self, rank: int, **settings: str) -> Process:
        settings |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "MASTER_PORT": "29500"}
        return self.start(rank, RANK, "report", RANK=str(rank), **({"MASTER_ADDR": "node0"} | settings))

    def test_a_shared_home_provides_the_key(self) -> None:
        self.assertEqual(self.output(self.slurm(1), self.slurm(0)), reports("0,1"))
        (key,) = Path(self.folder, ".config", "tutti").iterdir()
        self.assertEqual((key.name, key.stat().st_mode & 0o777), ("job-key", 0o600))
        self.assertEqual(self.output(self.torch(1), self.torch(0, MASTER_ADDR="localhost")), reports("0,1"))
        copy = Path(self.folder, "copy", "tutti", "job-key")
        copy.parent.mkdir(parents=True)
        copy.touch(0o600)
        copy.write_text(key.read_text().rstrip().replace("\n", " \r\n"), encoding="utf-16")
        ranks = self.torch(0), self.torch(1, XDG_CONFIG_HOME=f"{self.folder}/copy")
        self.assertEqual(self.output(*ranks), reports("0,1"))
        key.write_text("tutti job key 2\n" + "0" * 32)
        self.assert_fails(self.torch(0), "job-key is no key file of this release")
        key.chmod(0o644)
        self.assert_fails(self.torch(0), "other users have access")

    def test_separate_homes_need_the_setting(self) -> None:
        other = f"{self.folder}/other"
        os.mkdir(other)
        root = self.torch(0)
        self.assert_fails(self.torch(1, HOME=other), "nodes don't share .* same TUTTI_JOB_KEY")
        root.kill()
        ranks = self.torch(0, TUTTI_JOB_KEY="k", HOME=""), self.torch(1, TUTTI_JOB_KEY="k", HOME=other)
        self.assertEqual(self.output(*ranks), reports("0,1"))

    def test_a_port_that_is_taken_is_passed_over(self) -> None:
        listeners = ["ss", "-N", "node0", "-Hltn"]
        probe = self.slurm(0)
        wait_until(lambda: subprocess.check_output(listeners), "rank 0 listened")
        port = subprocess.check_output(listeners, text=True).split()[3].rpartition(":")[2]
        probe.kill()
        self.rank(0, 0, 2, TUTTI_ROOT=f"node0:{port}")
        wait_until(lambda: subprocess.check_output(listeners), "another job listened")
        self.assertEqual(self.output(self.slurm(0), self.slurm(1)), reports("0,1"))


class Srun(LauncherCase):
    def start_slurm(self) -> dict[str, str]:
        self.require("munged", "slurmctld", "slurmd", "srun")
        if Path("/proc/self/uid_map").read_text().split()[2] == "1":
            self.skipTest("Slurm's daemons need the real root")
        folder = Path(self.folder)
        (folder / "munge.key").write_bytes(os.urandom(64))
        (folder / "munge.key").chmod(0o600)
        (folder / "slurm.conf").write_text(
            f"ClusterName=test\nSlurmctldHost=node0\nAuthInfo=socket={folder}/munge\nSlurmUser=root\n"
            f"StateSaveLocation={folder}\nSlurmdSpoolDir={folder}\nMailProg=/bin/true\n"
            f"SlurmctldPidFile={folder}/ctld.pid\nSlurmdPidFile={folder}/d.pid\n"
            "ProctrackType=proctrack/pgid\nSlurmdParameters=config_overrides\nReturnToService=2\n"
            "NodeName=node0 CPUs=4\nPartitionName=all Nodes=node0 Default=YES OverSubscribe=FORCE\n"
        )
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        settings = {"SLURM_CONF": f"{folder}/slurm.conf"}
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start(0, "munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists, "munged listened")
        daemons = [self.start(0, "slurmctld", "-D", **settings)]
        wait_until(
            lambda: b":6817" in subprocess.check_output(["ss", "-N", "node0", "-ltn"]), "slurmctld listened"
        )
        daemons.append(self.start(0, "slurmd", "-D", **settings))

        def is_idle() -> bool:
            for daemon in daemons:
                self.assertIsNone(daemon.child.poll(), daemon.err())
            return self.output(self.start(0, "sinfo", "-ho", "%t", **settings)) == ["idle"]

        wait_until(is_idle, "the node was ready")
        return settings

    def test_on_one_node(self) -> None:
        settings = self.start_slurm()
        listing = self.start(0, "srun", "--mpi=list", **settings)
        listing.wait()
        steps = [
            f"srun --mpi={plugin} -n 2 {RANK} twice"
            for plugin in ("none", "pmi2", "pmix")
            if plugin in listing.out() + listing.err()
        ]
        steps += [f"srun -n 1 {TUTTI} run -n 2 {RANK} report", f"{TUTTI} run -n 1 srun -n 2 {RANK} report"]
        script = self.script("steps", " &&\n".join([*steps, f"{RANK} report"]))
        job = self.start(0, "salloc", "-n", "2", script, **settings)
        self.assertEqual(self.output(job), sorted(reports("0,0") * len(steps) + reports("0")))


if __name__ == "__main__":
    main(3)
