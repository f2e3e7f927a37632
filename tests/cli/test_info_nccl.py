"""Which NCCL `tutti info` finds."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tutti_command import BIN, Case, environment, main, tutti

DOUBLES = BIN.parent / "tests" / "doubles"


def nccl(**settings: str) -> dict[str, object]:
    report = json.loads(tutti("info", "--json", env=environment(**settings)).stdout)
    return next(dict(item) for item in report["libraries"] if item["name"] == "nccl")


class Nccl(Case):
    def setUp(self) -> None:
        """A home with the stand-in for NCCL, and one with a library that is marked as Tutti's own."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.real, self.own = Path(folder.name, "real"), Path(folder.name, "own")
        for home in [self.real, self.own]:
            (home / "lib").mkdir(parents=True)
        (self.real / "lib/libnccl.so.2").symlink_to(DOUBLES / "libnccl.so.2")
        self.drop_in = str(self.own / "lib/libnccl.so.2")
        subprocess.run(
            [os.environ.get("CC", "cc"), "-shared", "-x", "c", "-", "-o", self.drop_in],
            input=b"int tutti_nccl_drop_in = 1;",
            check=True,
        )

    def test_gives_the_version(self) -> None:
        self.assertEqual(nccl(NCCL_HOME=str(self.real))["detail"], "version 2.28.9")
        self.assertIn("2.14 or later", str(nccl(NCCL_HOME=str(self.real), DOUBLE_NCCL="old")["reason"]))

    def test_passes_over_the_drop_in(self) -> None:
        found = nccl(NCCL_HOME=str(self.own), LD_LIBRARY_PATH=str(self.real / "lib"))
        self.assertEqual(found["detail"], "version 2.28.9")

    def test_loads_none_beside_a_preloaded_drop_in(self) -> None:
        found = nccl(
            NCCL_HOME=str(self.real), LD_PRELOAD=self.drop_in, ASAN_OPTIONS="verify_asan_link_order=0"
        )
        self.assertIn("Tutti's own drop-in", str(found["reason"]))


main()
