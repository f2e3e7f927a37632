"""`tutti show`: its pictures, and its page in a real browser."""

import os
import re
import unittest
from pathlib import Path
from xml.etree import ElementTree

from browser import CHROMIUM, Browser
from subjects import SANITIZED, WithSubjects, exchange_xml
from tutti_command import main, tutti

SVG = "{http://www.w3.org/2000/svg}"
ODD_NAME = "<img src=x onerror=window.hacked=1>&amp;\"']]>@DATA@é.xml"


def classes(picture: ElementTree.Element, name: str) -> list[ElementTree.Element]:
    return [element for element in picture.iter() if name in element.get("class", "").split()]


class Pictures(WithSubjects):
    def draw(self, line: str, *more: str, status: int = 0) -> ElementTree.Element:
        result = tutti("show", *line.split(), *more, "--plugin", self.plugin, "--format=svg", "-o", "-")
        self.assertEqual(result.returncode, status, result.stderr)
        return ElementTree.fromstring(result.stdout)

    def test_a_ring_has_an_arrow_for_each_transfer(self) -> None:
        picture = self.draw("allreduce -a ring --hosts 5x1")
        self.assertEqual([label.text for label in classes(picture, "rank")], [f"rank {i}" for i in range(5)])
        arrows = [arrow for arrow in classes(picture, "data") if arrow.get("data-to")]
        self.assertEqual((len(arrows), len(classes(picture, "word"))), (40, 40))
        self.assertEqual(len(classes(picture, "border")), 4)
        self.assertEqual(classes(self.draw("allreduce -a ring --data-only"), "control"), [])

    def test_one_slice_can_be_followed(self) -> None:
        picture = self.draw("allreduce -a ring --slice 2 --data-only")
        names = {
            "#" + chip.get("id"): "".join(chip.itertext())
            for chip in picture.iter(SVG + "g")
            if chip.get("id")
        }
        drawn = sorted(names[use.get("href")] for use in picture.iter(SVG + "use"))
        self.assertEqual(drawn, ["abd2", "ad2", "d2"] + ["Σ2"] * 5)

    def test_every_algorithm_can_be_drawn(self) -> None:
        names = tutti("show", "allreduce").stderr.decode().split(":")[-1].split()
        self.assertIn("hierarchical", names)
        for name in names:
            for ranks in ["-n 1", "--hosts 3+2"]:
                picture = self.draw(f"allreduce -a {name} {ranks}")
                self.assertEqual(classes(picture, "wrong") + classes(picture, "stuck"), [], name)
        self.assertEqual(len(classes(self.draw("shift -n 64"), "rank")), 64)

    def test_a_page_is_the_same_each_time(self) -> None:
        line = ["show", self.file("two.xml", exchange_xml(second_offset=1)), "-o", "-"]
        page = tutti(*line).stdout
        self.assertTrue(page.startswith(b"<!DOCTYPE html>") and page.endswith(b"</html>\n"))
        self.assertEqual(page, tutti(*line).stdout)

    def test_the_marked_steps_are_those_that_the_checker_names(self) -> None:
        for name, kind in [
            ("deadlocks", "deadlock"),
            ("races", "race"),
            ("counts_twice", "wrong result"),
            ("overruns", "out of bounds"),
        ]:
            picture = self.draw(f"allreduce -a {name} -n 3", status=1)
            verdict = " ".join(line.text for line in classes(picture, "fault"))
            marked = {step.findtext(SVG + "title").split(" (")[0] for step in classes(picture, "faulty")}
            self.assertTrue(verdict.startswith(kind + ": ") and marked, verdict)
            self.assertEqual(marked, set(re.findall(r"rank \d's step \d+", verdict)))

    def test_refusals(self) -> None:
        old = self.file("old.html", "precious")
        for line, text in [
            ("", "name a collective"),
            ("allreduce", "say with -a which allreduce to draw: one_shot two_shot"),
            ("alltoall -a chain", "chain has no alltoall"),
            ("allreduce -a ring -n 65", "from 1 to 64"),
            (f"allgather -a two_way_ring --hosts 64x1 -o {old}.png", "neither .html nor .svg"),
            (f"allreduce -a two_way_ring --hosts 64x1 -o {old}", "a picture holds at most"),
            ("allreduce -a ring --slice 4", "no step moves input slice 4"),
            (f"allreduce -a ring -n 64 -o {old}", "that would draw 24320 steps"),
            ("reduce -a ring -r 4", "root 4 is not from 0 to 3"),
            ("reduce -a ring -n 4 --hosts 3+2", "--hosts has 5 ranks"),
            ("reduce -a ring -o /no/such/plan.html", "can't write /no/such/plan.html"),
            ("reduce -a ring -o /dev/full", "No space left"),
            (self.file("two.xml", exchange_xml()) + " -n 3", "has 2 ranks, not 3"),
        ]:
            with self.subTest(line):
                self.assert_refused(tutti("show", *line.split(), cwd=self.folder), 2, text)
        self.assertEqual(Path(old).read_text(), "precious")
        self.assertEqual([name for name in os.listdir(self.folder) if name.endswith(".part")], [])


@unittest.skipIf(SANITIZED, "the browser has no sanitizer")
@unittest.skipUnless(CHROMIUM, "there is no Chromium")
class Page(WithSubjects):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.browser = Browser(cls.folder / "profile")
        cls.addClassCleanup(cls.browser.close)

    def show(self, *arguments: str, status: int = 0, fragment: str = "") -> None:
        page = self.folder / f"page{self.browser.sent}.html"
        result = tutti("show", *arguments, "--plugin", self.plugin, "-o", str(page))
        self.assertEqual((result.returncode, result.stdout), (status, f"wrote {page}\n".encode()))
        self.browser.open(page, fragment)

    def tearDown(self) -> None:
        self.assertIsNone(self.browser.evaluate("window.hacked"))
        self.assertEqual(
            self.browser.seen("Runtime.exceptionThrown") + self.browser.seen("Log.entryAdded"), []
        )
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def held(self, rank: int, buffer: str) -> list[str]:
        cells = f"[id^=cell-{rank}-{['input', 'output', 'scratch'].index(buffer)}-] use"
        return self.browser.evaluate(
            f"Array.from(document.querySelectorAll({cells!r}),"
            " use => document.querySelector(use.getAttribute('href')).textContent)"
        )

    def test_slices_change_step_by_step(self) -> None:
        self.show("allreduce", "-a", "ring", "-n", "3")
        self.assertEqual((self.held(1, "input"), self.held(1, "output")), (["b0", "b1", "b2"], ["", "", ""]))
        for _ in range(4):
            self.browser.press("ArrowRight")
        self.assertEqual(self.held(1, "scratch"), ["", "b0", "ab2"])
        self.assertEqual(self.browser.texts("#sentences b")[1], " = a₂ + b₂")
        self.browser.click("#back")
        self.assertEqual(self.held(1, "scratch"), ["", "b0", ""])
        self.browser.press("End")
        self.assertEqual([self.held(rank, "output") for rank in range(3)], [["Σ0", "Σ1", "Σ2"]] * 3)

        self.browser.click("#cell-0-1-0")
        self.assertEqual(self.browser.texts("#heading"), ["Every use of rank 0’s output slice 0"])
        self.assertEqual(self.browser.texts("#sentences b"), [" = (b₀ + c₀) + a₀"])
        self.browser.click("#s0")
        self.assertRegex(self.browser.texts("#sentences small")[0], r"step 0 · ring\.c:\d+$")
        self.assertEqual(self.browser.evaluate("location.hash"), "#1")

    def test_it_plays_to_the_end_from_a_link(self) -> None:
        self.show("shift", "-n", "2", fragment="#2")
        self.assertEqual(self.browser.texts("#clock"), ["moment 2 of 4"])
        self.browser.click("#play")
        self.browser.evaluate("new Promise(done => setInterval(() => location.hash === '#4' && done(), 20))")
        self.assertEqual((self.held(0, "output"), self.browser.texts("#play")), (["b"], ["Play"]))

    def test_a_deadlock_is_marked(self) -> None:
        self.show("allreduce", "-a", "deadlocks", "-n", "2", status=1)
        self.assertEqual(self.browser.texts("#culprits button"), ["rank 0’s step 1", "rank 1’s step 1"])
        outline = self.browser.evaluate("getComputedStyle(document.querySelector('#s5 .halo')).stroke")
        self.assertEqual(outline, "rgb(217, 45, 32)")
        self.browser.click("#culprits button:last-child")
        self.assertIn("waits for ever for signal 0 of rank 0", self.browser.texts("#sentences li")[0])
        self.browser.press("End")
        self.assertEqual(self.held(0, "output"), [""])

    def test_a_wrong_sum_shows_what_went_in(self) -> None:
        self.show("allreduce", "-a", "counts_twice", "-n", "3", status=1)
        self.assertEqual(self.browser.texts("#sentences b"), [" = (a + b) + a"])
        self.assertEqual(self.held(1, "output"), ["ab!"])

    def test_a_source_name_stays_text(self) -> None:
        self.show("allreduce", "-a", "overruns", status=1)
        for selector in ["#verdict p", "#sentences small"]:
            self.assertIn("</li><script>window.hacked=1</script>&amp;��.c:7", self.browser.texts(selector)[0])
        self.assertEqual(len(self.browser.texts("script")), 2)

    def test_a_file_name_stays_text(self) -> None:
        self.show(self.file(ODD_NAME, exchange_xml(second_offset=1)), status=1)
        self.assertEqual(self.browser.texts("title, h1"), [f"{ODD_NAME}: allgather on 2 ranks"] * 2)
        self.assertEqual(self.browser.texts("img"), [])

    def test_a_large_plan_stays_usable(self) -> None:
        self.show("allreduce", "-a", "halving_doubling", "-n", "16")
        self.browser.press("End")
        self.assertEqual(self.held(15, "output")[:3], ["Σ0", "Σ1", "Σ2"])
        self.assertGreater(self.browser.evaluate("document.getElementById('scroller').scrollLeft"), 1000)


main()
