"""`tutti simulate`, and the topology that `tutti info` writes for it."""

import json
import re
import unittest
from typing import Any

from subjects import HERE, SANITIZED, WithSubjects, exchange_xml
from tutti_command import main, tutti

MIB = 1 << 20


class Simulate(WithSubjects):
    def ask(self, line: str, **options: Any) -> Any:
        result = tutti("simulate", *line.split(), "--json", **options)
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        return json.loads(result.stdout)

    def test_a_report_has_time_links_and_path(self) -> None:
        report = self.ask("allreduce -a ring -n 8 -b 1M")
        self.assertAlmostEqual(report["time_us"], 14 * (1 + MIB / 8 / 1e4), places=4)
        self.assertEqual([link["bytes"] for link in report["links"]], [1.75 * MIB] * 16)
        path = report["critical_path"]
        self.assertEqual([leg["from"] for leg in path], [-1] + [leg["rank"] for leg in path[:-1]])
        self.assertAlmostEqual(sum(leg["latency_us"] for leg in path), 14)
        text = tutti("simulate", "allreduce", "-a", "ring", "-n", "8").stdout.decode()
        self.assertRegex(text, r"^Simulated: .*\n\nring, 1 MiB: 197.5 us")
        self.assertRegex(text, r"host0.nic0.out +1.75 MiB")

    def test_the_ranking_depends_on_size(self) -> None:
        small, large = self.ask("allreduce -t ethernet-cluster --hosts 4 -n 16 -b 64 -e 4M -f 65536")[
            "results"
        ]
        self.assertEqual(small["ranking"][0]["algorithm"], "hierarchical_short")
        names = [entry["algorithm"] for entry in large["ranking"]]
        self.assertLess(names.index("hierarchical"), names.index("hierarchical_short"))
        times = [entry["time_us"] for entry in large["ranking"]]
        self.assertEqual(times, sorted(times))
        text = tutti("simulate", "allreduce").stdout.decode()
        self.assertEqual(set(re.findall(r"^([a-z_]+)\*? +[\d.]+ .s", text, re.MULTILINE)), set(names))

    def test_a_slow_part_shows(self) -> None:
        job = "allreduce -t ethernet-cluster -n 64 -a hierarchical -b 4M"
        healthy = self.ask(job)["time_us"]
        for flag, busiest in [("--slow-link host2.nic0=10", "host2.nic0"), ("--slow-rank 37=100x", "rank37")]:
            report = self.ask(f"{job} {flag}")
            self.assertEqual(report["healthy_time_us"], healthy)
            self.assertGreater(report["time_us"], 3 * healthy)
            self.assertTrue(report["links"][0]["name"].startswith(busiest), report["links"][0])
        late = self.ask(f"{job} --late-rank 5=1ms,9=1s")["critical_path"][0]
        self.assertEqual((late["rank"], late["start_us"]), (9, 1e6))

    def test_shipped_topologies_survive_printing(self) -> None:
        files = sorted((HERE.parents[1] / "cli/topologies").glob("*.json"))
        self.assertGreater(len(files), 3)
        for file in files:
            printed = tutti("simulate", "-t", file.stem, "--print-topology").stdout
            job = "allreduce -a auto -b 8M" + (" --hosts 33 -n 66" if file.stem.endswith("cluster") else "")
            self.assertEqual(self.ask(f"{job} -t /dev/stdin", input=printed), self.ask(f"{job} -t {file}"))

    def test_plans_of_the_user(self) -> None:
        self.assertAlmostEqual(self.ask(f"shift --plugin {self.plugin} -b 10000")["time_us"], 2)
        self.assertAlmostEqual(self.ask(self.file("two.xml", exchange_xml()) + " -b 20000")["time_us"], 2)
        result = tutti("simulate", "allreduce", "-n", "3", "-b", "10000", "--plugin", self.plugin, "--json")
        answer = json.loads(result.stdout)
        self.assertEqual(result.returncode, 1)
        self.assertEqual(list(answer["left_out"]), ["deadlocks", "races", "counts_twice", "overruns"])
        self.assertIn(
            {"algorithm": "sound", "time_us": 3, "any_order": False}, answer["results"][0]["ranking"]
        )
        self.assert_refused(
            tutti("simulate", "allreduce", "-a", "races", "--plugin", self.plugin), 1, "race: "
        )

    def test_nothing_to_do_takes_no_time(self) -> None:
        self.assertEqual(self.ask("barrier -a ring -n 1")["time_us"], 0)
        self.assertEqual(self.ask("allreduce -a ring -n 2 -b 0")["links"], [])

    def test_refusals(self) -> None:
        for line, text in [
            ("", "name a collective"),
            ("allreduce -t mars", "one of: ethernet-cluster gpu-cluster"),
            ("allreduce -t mars.json", "can't open mars.json"),
            ("allreduce -t " + self.file("deep.json", "\n" + "[" * 100000), "deep.json:2: values nest"),
            ("allreduce -t laptop -n 9", "laptop has 8 devices, which is too few for 9 ranks"),
            ("allreduce -t laptop --hosts 2", 'has no "nics"'),
            ("allreduce -a ring -n 16384", "ring: too large to simulate"),
            ("allreduce -a ring -t laptop -b 1024G --every-round", "too many to simulate"),
            ("allreduce -a rnig", 'no algorithm "rnig"'),
            ("allreduce -b 2M -e 1M", "above the last"),
            ("allreduce -b 9999G", "above the limit"),
            ("allreduce --slow-link host99=2", 'no link "host99"; their last one is host15.nic0.in'),
            ("allreduce --slow-link host1", "has no value"),
            ("allreduce --slow-rank 16=2", "from 0 to 15"),
            ("allreduce --slow-rank 1=nan", "no factor"),
            ("allreduce --late-rank 1=inf", "is more than"),
        ]:
            with self.subTest(line):
                self.assert_refused(tutti("simulate", *line.split()), 2, text)

    @unittest.skipIf(SANITIZED, "validation runs the same code on less memory")
    def test_this_machine_can_be_simulated(self) -> None:
        result = tutti("info", "--topology")
        self.assertEqual(result.returncode, 0, result.stderr)
        host = json.loads(result.stdout)["hosts"][0]
        self.assertGreater(len(set(host["devices"][0]["link"]["gb_s"].values())), 1)
        hosts = 2 if "nics" in host else 1
        report = self.ask(f"allreduce -a two_shot -t /dev/stdin -n 2 --hosts {hosts}", input=result.stdout)
        self.assertEqual(report["hosts"], hosts)

    def test_validation_scores_sizes_that_it_did_not_fit(self) -> None:
        text = tutti("simulate", "--validate", "-e", "16K").stdout.decode()
        sizes = re.findall(r"^shared-memory +allreduce +(\d+)", text, re.MULTILINE)
        self.assertEqual(sizes, ["1024", "4096", "16384"])
        self.assertRegex(text, r"shared-memory: the median error is \d.* over all 12 rows")


main()
