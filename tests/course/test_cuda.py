"""The course's last lesson on a real card."""

from lessons import Student, main


class OnACard(Student):
    def test_6_device(self) -> None:
        self.follow(6)


main(device="cuda:0")
