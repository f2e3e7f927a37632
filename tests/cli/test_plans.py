"""`tutti check` and `tutti bench` with MSCCL files and plug-ins. The argument is the build directory.

MSCCL_FILES in the environment may name a folder of further schedules, which must all be right.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from schedules import algo, all_pairs, direct, ring_allreduce, step, tb, text_of
from tutti_command import BIN, Case, environment, main, tutti

SOURCES = Path(__file__).resolve().parents[2]
QUICK = ["-b", "100", "-e", "1M", "-f", "10000", "-w", "0", "--iters", "1", "--devices", "cpu", "--json"]


class InFolder(Case):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)

    def assert_runs(self, *arguments: str) -> Any:
        result = tutti("bench", *arguments, *QUICK)
        self.assertEqual(result.returncode, 0, result.stderr)
        table = json.loads(result.stdout)
        self.assertEqual({row["wrong"] for row in table["results"]}, {0})
        return table


class Schedules(InFolder):
    def check(self, schedule: Element | str | bytes) -> subprocess.CompletedProcess[bytes]:
        if isinstance(schedule, Element):
            schedule = text_of(schedule)
        Path("a.xml").write_bytes(schedule.encode() if isinstance(schedule, str) else schedule)
        return tutti("check", "a.xml")

    def assert_fault(self, schedule: Element, kind: str, *words: str) -> None:
        result = self.check(schedule)
        self.assertEqual(result.returncode, 1, result)
        self.assertTrue(result.stdout.startswith(f"a.xml: {kind}: ".encode()), result.stdout)
        for word in words:
            self.assertIn(word.encode(), result.stdout)

    def test_right_ones_are_proven_and_run(self) -> None:
        schedules = [
            ring_allreduce(3),
            direct("alltoall", 3, in_place=True),
            direct("alltoall", 2, in_place=False),
        ]
        for in_place in (False, True):
            schedules += [all_pairs(name, 3, in_place=in_place) for name in ("allreduce", "reducescatter")]
            schedules += [direct("allgather", 3, in_place=in_place)]
        for number, schedule in enumerate(schedules):
            result = self.check(schedule)
            self.assertEqual((result.returncode, result.stdout[:14]), (0, b"a.xml: proven:"), result)
            in_place = ["--in-place"] if number % 2 and schedule.get("coll") != "alltoall" else []
            table = self.assert_runs("--plan", "a.xml", "-d", "bfloat16", *in_place)
            self.assertEqual((table["ranks"], table["results"][0]["algorithm"]), (len(schedule), "a.xml"))

    def test_further_ones(self) -> None:
        if "MSCCL_FILES" not in os.environ:
            self.skipTest("MSCCL_FILES names no folder")
        paths = [str(path) for path in Path(os.environ["MSCCL_FILES"]).glob("*.xml")]
        self.assertEqual(tutti("check", *paths).stdout.count(b": proven: "), max(len(paths), 1))
        for path in paths:
            self.assert_runs("--plan", path)

    def test_a_needed_dependency_removed(self) -> None:
        root = all_pairs("allreduce", 3, in_place=True)
        root[1][0][2].attrib |= {"depid": "-1", "deps": "-1"}
        root[1][0][2].set("here", "")
        line = 1 + text_of(root).partition("here=")[0].count("\n")
        self.assert_fault(
            root, "race", f"gpu 1's tb 0 step 2 (re, a.xml:{line})", "gpu 1's tb 2 step 1 (r, a.xml:"
        )

    def test_an_offset_shifted(self) -> None:
        root = ring_allreduce(4)
        root[2][0][1].set("srcoff", "3")
        self.assert_fault(root, "wrong result", "of rank 2", "it is written by gpu ")
        root[2][0][1].set("srcoff", "7")
        self.assert_fault(
            root, "out of bounds", "gpu 2's tb 0 step 1 (rrs, ", "chunk 8 of buffer i, which has 8"
        )

    def test_a_step_dropped(self) -> None:
        for lane, number, kind, words in [
            (1, 2, "deadlock", "gpu 1's tb 1 step 3 (r, a.xml:"),
            (0, 2, "deadlock", "waits for tb 0 step 2, which does not exist"),
            (0, 1, "wrong result", "lacks input slice 0 of rank 1"),
            (1, 3, "wrong result", "gpu 0's output chunk 1 lacks"),
        ]:
            root = all_pairs("allreduce", 3, in_place=True)
            root[0][lane].remove(root[0][lane][number])
            self.assert_fault(root, kind, words)

    def test_other_faults(self) -> None:
        root = all_pairs("allreduce", 2, in_place=True)
        root[0][1][0].attrib |= {"depid": "0", "deps": "1"}
        self.assert_fault(root, "deadlock", "a cycle of waits", "gpu 0's tb 1 step 0", "gpu 0's tb 0 step 1")
        root = ring_allreduce(3)
        root[0][0][0].set("cnt", "1")
        self.assert_fault(root, "out of bounds", "sends 1 chunks, but gpu 1's tb 0 step 1")
        root = ring_allreduce(3)
        root.set("outofplace", "1")
        self.assert_fault(root, "out of bounds", "overwrites the input")
        root = direct("allgather", 2, in_place=False)
        step(root[0][1], "s", "i0", "o0")
        self.assert_fault(root, "race", "nothing receives that of gpu 0's tb 1 step 2")
        step(tb(root[0], 1), "s", "i0", "o0")
        self.assert_fault(root, "race", "both send to gpu 1 on channel 0")
        result = tutti("bench", "--plan", "a.xml")
        self.assert_refused(result, 1, "both send to gpu 1")

    def test_harmless_changes(self) -> None:
        root = all_pairs("allreduce", 3, in_place=True)
        plain = text_of(root)
        expected = self.check(plain).stdout
        for element in root.iter():
            element.attrib = dict(reversed(element.attrib.items())) | {"note": "<unknown>"}
            element[:] = reversed(element)
        for variant in [
            text_of(root),
            plain.replace("\n", "\r\n"),
            plain.replace("\n", ""),
            plain.encode("utf-8-sig"),
            ('<?xml version="1.0" encoding="UTF-16"?>' + plain).encode("utf-16"),
            plain.replace("<tb", "<!-- caf\xe9 <step/> --><tb").encode("latin-1"),
            plain.replace(
                'type="s" srcbuf="i" srcoff="1" dstbuf="s"', 'type="s" srcbuf="i" srcoff="1" dstbuf="?"'
            ),
        ]:
            self.assertEqual(self.check(variant).stdout, expected)
        root = all_pairs("allreduce", 3, in_place=True)
        root[0][1][3].attrib |= {"depid": "2", "deps": "1"}
        self.assertEqual(self.check(root).returncode, 0)

    def test_malformed_files(self) -> None:
        plain = text_of(ring_allreduce(2))
        crowd = algo("allreduce", 5, 1, in_place=True)
        for gpu in crowd:
            for _ in range(1000):
                tb(gpu)
        for contents, words in [
            ("", "a.xml:1: this is no well-formed XML"),
            (plain[: plain.index('<gpu id="1"')], "a.xml:9: this is no well-formed XML"),
            (plain.replace("<tb", "\0<tb"), "a.xml:3: this is no text file"),
            (plain.replace('"rrcs"', '"%s%n"'), 'a.xml:5: no step has the type "%s%n"'),
            (plain.replace(' cnt="2"', "", 1), "a.xml:4: <step> lacks the attribute cnt"),
            (plain.replace('cnt="2"', 'cnt="two"'), 'a.xml:4: <step> has cnt="two"'),
            (plain.replace('cnt="2"', 'cnt="999999"'), "a.xml:5: the steps move more than 1048576 chunks"),
            (plain.replace('ngpus="2"', 'ngpus="3"'), "a.xml:1: ngpus is 3, but gpu 2 is missing"),
            (plain.replace('ngpus="2"', 'ngpus="1025"'), "from 2 to 1024"),
            (plain.replace('id="1"', 'id="0"'), "a.xml:9: gpu 0 is given twice"),
            (plain.replace(' s="1"', ' s="0"', 1), "a.xml:5: step 0 of tb 0 of gpu 0 is given twice"),
            (plain.replace('send="1"', 'send="-1"'), "a.xml:4: a step of type s needs a tb with a send peer"),
            (plain.replace("allreduce", "custom"), 'a.xml:1: coll is "custom"'),
            (plain.replace("<step", "<a>" * 10**6 + "<step", 1), "a.xml:4: <a> stands where only <step> can"),
            ('<!DOCTYPE algo [<!ENTITY a "b">]>' + plain, "a.xml:1: a DOCTYPE with declarations"),
            (plain + " " * (32 << 20), "a.xml:17: the file goes on beyond the limit"),
            (text_of(crowd), "more than 4096 tbs"),
            (
                text_of(crowd).replace(" />", ">" + 70000 * '<step s="0" type="nop"/>' + "</tb>", 1),
                "too many to prove",
            ),
        ]:
            self.assert_refused(self.check(contents), 2, words)
        self.assert_refused(tutti("check", "absent.xml"), 2, "can't open absent.xml")
        self.assert_refused(tutti("check", "."), 2, "can't read .")

    def test_flags_that_contradict_the_file(self) -> None:
        self.check(ring_allreduce(2))
        self.assert_refused(tutti("check", "a.xml", "-n", "3"), 2, "needs no flags; a program goes after")
        for flags in (["-n", "3"], ["allgather"]):
            self.assert_refused(tutti("bench", "--plan", "a.xml", *flags), 2, "for allreduce on 2 ranks")
        self.assert_refused(tutti("bench", "--plan", "a.xml", "--algorithm", "ring"), 2, "give one")


class Plugins(InFolder):
    def build(self, source: Path, *flags: str) -> None:
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", f"-I{SOURCES}/include", "-o", "mine.so"]
        subprocess.run([*command, str(source), *flags], check=True)

    def test_a_plugin_is_proven_and_run(self) -> None:
        library = BIN.parent / "lib"
        self.build(SOURCES / "tests/algorithm/samples.c", f"-L{library}", f"-Wl,-rpath,{library}", "-ltutti")
        result = tutti("check", "--plugin", "mine.so", "-n", "1..6")
        self.assertEqual(result.returncode, 0, result)
        self.assertEqual(
            [line.split() for line in result.stdout.decode().splitlines()[:5]],
            [
                ["algorithm", "allreduce", "broadcast", "operator"],
                ["my_ring", "proven*", "proven", "-"],
                ["zero_copy", "proven", "-", "-"],
                ["pairs", "proven", "-", "-"],
                ["halo", "-", "-", "proven"],
            ],
        )
        self.assertIn(b"3 calls were declined", result.stdout)
        result = tutti("check", "--plugin", "mine.so", "-a", "tally", "--hosts", "2+1")
        self.assertIn(b"\n3 plans proven", result.stdout)
        self.assertEqual(tutti("check", "--plugin", "mine.so", "-a", "pairs", "-n", "3").returncode, 2)
        result = tutti("check", "--plugin", "mine.so", "-n", "3", env=environment(SAMPLES_FAULTY="1"))
        self.assertEqual(result.returncode, 1)
        self.assertRegex(
            result.stdout, rb"my_ring allreduce, 3 ranks, root 0: wrong result: .*samples\.c:\d+"
        )

        table = self.assert_runs("allreduce", "--plugin", "mine.so", "--algorithm", "zero_copy", "-n", "3")
        self.assertEqual(table["results"][0]["algorithm"], "zero_copy")
        for name in ("halo", "scan", "tally"):
            table = self.assert_runs(name, "--plugin", "mine.so", "-n", "3", "-r", "1", "-o", "all")
            self.assertEqual(table["collective"], name)

    def test_a_sole_algorithm_needs_no_name(self) -> None:
        self.build(SOURCES / "examples/course/my_ring.c")
        for flags, expected in [([], "my_ring"), (["-a", "bruck"], "bruck")]:
            table = self.assert_runs("allreduce", "--plugin", "mine.so", *flags)
            self.assertEqual(table["results"][0]["algorithm"], expected)
            picture = tutti("show", "allreduce", "--plugin", "mine.so", "-o", "-", *flags)
            self.assertIn(f"{expected}: allreduce".encode(), picture.stdout)
        result = tutti(
            "bench", "allreduce", "--plugin", "mine.so", *QUICK, env=environment(TUTTI_ALGORITHM="bruck")
        )
        self.assertEqual(json.loads(result.stdout)["results"][0]["algorithm"], "bruck")
        self.assert_runs("broadcast", "--plugin", "mine.so")
        self.assert_refused(tutti("check", "mine.so"), 2, "check a plug-in with `--plugin FILE`")

    def test_what_is_no_plugin(self) -> None:
        self.assert_refused(tutti("check", "--plugin", "absent.so"), 2, "./absent.so: ")
        for code, words in [
            ("int other;", "has no function tutti_plugin_init"),
            ("tutti_status tutti_plugin_init(void) { return TUTTI_OK; }", "registered nothing"),
            ("tutti_status tutti_plugin_init(void) { return tutti_algorithm_register(0); }", "build is null"),
        ]:
            Path("mine.c").write_text(f"#include <tutti.h>\n{code}\n")
            self.build(Path("mine.c"))
            self.assert_refused(tutti("bench", "allreduce", "--plugin", "mine.so"), 2, words)

    def test_a_program_may_register_what_the_environment_names(self) -> None:
        result = tutti(
            "run", "-n", "1", "--devices", "cpu", "true", env=environment(TUTTI_ALGORITHM="my_ring")
        )
        self.assertEqual(result.returncode, 0, result)


main()
