"""The course, with a simulated card for its last lesson."""

import re

from lessons import BUILD, LESSONS, Student, main


class Lessons(Student):
    def test_1_collectives(self) -> None:
        self.follow(1)

    def test_2_algorithms(self) -> None:
        self.follow(2)

    def test_3_checker(self) -> None:
        self.follow(3)

    def test_4_plans(self) -> None:
        self.follow(4)

    def test_5_operator(self) -> None:
        self.follow(5)

    def test_6_device(self) -> None:
        self.follow(6, LD_LIBRARY_PATH=f"{BUILD}/tests/doubles", TUTTI_CACHE_DIR=f"{self.folder}/cache")

    def test_links_lead_somewhere(self) -> None:
        for page in LESSONS.glob("*.md"):
            for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
                self.assertTrue((LESSONS / target).exists(), f"{page.name}: {target}")


main()
