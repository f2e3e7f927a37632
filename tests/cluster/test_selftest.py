"""`tutti selftest --as-rank` on hosts that are network namespaces."""

from cluster import BUILD, RIG, TUTTI, Case, main


class Selftest(Case):
    def test_a_crash_on_one_host_is_reported_on_another(self) -> None:
        job = self.start(
            None,
            *(RIG, "ranks", "1+1", TUTTI, "selftest", "--as-rank", "--devices", "faulty:auto"),
            *("--only", "memory.pinned,collectives.unequal,shared.views"),
            TUTTI_DEVICE_PLUGINS=f"{BUILD}/tests/cli/selftest",
            FAULT="crashes_at_exit",
        )
        self.assertEqual(job.wait(), 1, job.err())
        self.assertIn("2 ranks on 2 machines", job.out())
        self.assertRegex(job.out(), r"\nmemory +2 +0 +0 +0\ncollectives +1 +0 +0 +0\nshared +1 +0 +0 +0\n")
        self.assertIn("FAILED: setup.exit on rank 0 (faulty:0), and on rank 1\n", job.out())


main(hosts=2)
