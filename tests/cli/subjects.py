"""Plans that do not ship, for the commands that draw and simulate them."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from tutti_command import BIN, Case

HERE = Path(__file__).resolve().parent
SANITIZED = bool(re.search(r"(?m)^TUTTI_SANITIZE:STRING=.", (BIN.parent / "CMakeCache.txt").read_text()))


def exchange_xml(second_offset: int = 0) -> str:
    """An MSCCL allgather of two ranks. With another offset, rank 1 misplaces rank 0's chunk."""
    gpus = [
        f"""<gpu id="{rank}" i_chunks="1" o_chunks="2" s_chunks="0">
<tb id="0" send="{1 - rank}" recv="{1 - rank}" chan="0">
"""
        + "".join(
            f'<step s="{number}" type="{kind}" srcbuf="i" srcoff="0" dstbuf="o" dstoff="{offset}" cnt="1"'
            ' depid="-1" deps="-1" hasdep="0"/>\n'
            for number, (kind, offset) in enumerate(
                [("cpy", rank), ("s", rank), ("r", second_offset if rank else 1)]
            )
        )
        + "</tb></gpu>\n"
        for rank in range(2)
    ]
    return (
        '<algo name="exchange" proto="Simple" nchannels="1" nchunksperloop="2" ngpus="2" coll="allgather"'
        f' inplace="0" outofplace="1">\n{"".join(gpus)}</algo>\n'
    )


class WithSubjects(Case):
    """Gives `folder`, a scratch directory, and `plugin`, flawed_plans.c compiled."""

    folder: Path
    plugin: str

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.plugin = str(cls.folder / "flawed.so")
        compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", f"-I{HERE.parents[1]}/include"]
        subprocess.run([*compiler, HERE / "flawed_plans.c", "-o", cls.plugin], check=True)

    def file(self, name: str, contents: str) -> str:
        (self.folder / name).write_text(contents)
        return str(self.folder / name)
