"""Jobs on hosts that are network namespaces: their results, and their failures."""

import re

from cluster import RANK, RIG, SANITIZED, TUTTI, Case, Process, main, reports, wait_until


class Results(Case):
    def test_collectives_give_the_same_bits(self) -> None:
        # In the last, no host's ranks are consecutive.
        for hosts in ["0,0,1,1", "0,0,0,1,1,2", "0,1,2,3,4,5,6,7", "0,1,2,0,1"][3 * SANITIZED :]:
            with self.subTest(hosts):
                self.assertEqual(self.output(*self.ranks(hosts, "properties")), reports(hosts))

    def test_64_ranks_on_16_hosts(self) -> None:
        each = 1 if SANITIZED else 4
        job = self.start(None, RIG, "ranks", "+".join([str(each)] * 16), RANK, "report")
        self.assertEqual(self.output(job), reports(",".join(str(rank // each) for rank in range(16 * each))))

    def test_the_launcher_emulates_hosts(self) -> None:
        job = self.start(0, TUTTI, "run", "-n", "4", "--emulate-hosts", "3+1", RANK, "twice")
        self.assertEqual(self.output(job), reports("0,0,0,1"))


class Failures(Case):
    def start_survivors(self, **settings: str) -> list[Process]:
        ranks = self.ranks("0,0,1,1,2", "survive", **settings)
        wait_until(lambda: all("is ready" in rank.out() for rank in ranks), "all ranks were ready")
        return ranks

    def assert_survive(self, ranks: list[Process], lost: str, hosts: str) -> None:
        self.assertEqual([line for line in self.output(*ranks) if " on hosts " in line], reports(hosts))
        for rank in ranks:
            self.assertRegex(rank.out(), lost)

    def test_a_killed_rank_is_named(self) -> None:
        for victim, node, hosts in (0, 0, "0,1,1,2"), (4, 2, "0,0,1,1"):
            with self.subTest(victim):
                ranks = self.start_survivors(TUTTI_HOST_TIMEOUT="inf")
                killed = ranks.pop(victim)
                killed.kill()
                self.assert_survive(
                    ranks, re.escape(f"rank {victim} (node{node}, pid {killed.pid}) died"), hosts
                )

    def test_a_host_that_is_cut_off_is_named_and_each_side_goes_on(self) -> None:
        ranks = self.start_survivors(TUTTI_HOST_TIMEOUT="4" if SANITIZED else "1.5")
        self.cut(1)
        self.assert_survive(ranks[:2] + ranks[4:], r"node1.*TUTTI_HOST_TIMEOUT", "0,0,1")
        self.assert_survive(ranks[2:4], r"node[02].*TUTTI_HOST_TIMEOUT", "0,0")

    def test_a_mismatch_is_named(self) -> None:
        ranks = self.ranks("0,0,1,1", "disagree")
        self.output(*ranks)
        for rank in ranks:
            self.assertIn(f"rank 3 (node1, pid {ranks[3].pid}) passed count 8", rank.out())


if __name__ == "__main__":
    main(16)
