"""MSCCL schedules for the tests, as trees of XML elements."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring


def algo(collective: str, ranks: int, chunks: int, *, in_place: bool, scratch: int = 0) -> Element:
    root = Element("algo", name="test", proto="Simple", coll=collective, ngpus=str(ranks))
    root.attrib |= {
        "nchunksperloop": str(chunks),
        "inplace": str(+in_place),
        "outofplace": str(+(not in_place)),
    }
    for rank in range(ranks):
        SubElement(root, "gpu", id=str(rank), s_chunks=str(scratch))
    return root


def tb(gpu: Element, send: int = -1, recv: int = -1) -> Element:
    return SubElement(gpu, "tb", id=str(len(gpu)), send=str(send), recv=str(recv), chan="0")


def step(
    lane: Element, kind: str, src: str, dst: str, count: int = 1, after: tuple[int, int] = (-1, -1)
) -> None:
    """A place is a buffer and an offset, as in "i3"."""
    new = SubElement(lane, "step", s=str(len(lane)), type=kind, srcbuf=src[0], srcoff=src[1:])
    new.attrib |= {"dstbuf": dst[0], "dstoff": dst[1:], "cnt": str(count)}
    new.attrib |= {"depid": str(after[0]), "deps": str(after[1]), "hasdep": "1"}


def ring_allreduce(ranks: int) -> Element:
    root = algo("allreduce", ranks, 2 * ranks, in_place=True)
    kinds = ["s", *["rrs"] * (ranks - 2), "rrcs", *["rcs"] * (ranks - 2), "r"]
    for rank, gpu in enumerate(root):
        lane = tb(gpu, (rank + 1) % ranks, (rank - 1) % ranks)
        for turn, kind in enumerate(kinds):
            place = f"i{2 * ((rank - turn) % ranks)}"
            step(lane, kind, place, place, 2)
    return root


def all_pairs(collective: str, ranks: int, *, in_place: bool) -> Element:
    """A reduce_scatter through scratch; as an allreduce, with an allgather after it."""
    root = algo(collective, ranks, ranks, in_place=in_place, scratch=ranks)
    for rank, gpu in enumerate(root):
        own = f"o{rank if collective == 'allreduce' else 0}"
        summing = tb(gpu)
        step(summing, "nop" if in_place else "cpy", f"i{rank}", own)
        for peer in (peer for peer in range(ranks) if peer != rank):
            lane = tb(gpu, peer, peer)
            step(lane, "s", f"i{peer}", "s0")
            step(lane, "r", "i0", f"s{peer}")
            step(summing, "re", f"s{peer}", own, after=(len(gpu) - 1, 1))
            if collective == "allreduce":
                step(lane, "s", own, own, after=(0, ranks - 1))
                step(lane, "r", own, f"o{peer}")
    return root


def direct(collective: str, ranks: int, *, in_place: bool) -> Element:
    """An allgather or an alltoall."""
    root = algo(collective, ranks, ranks, in_place=in_place)
    for rank, gpu in enumerate(root):
        for peer in range(ranks):
            source = f"i{peer if collective == 'alltoall' else 0}"
            if peer != rank:
                lane = tb(gpu, peer, peer)
                step(lane, "s", source, "o0")
                step(lane, "r", "i0", f"o{peer}")
            elif not in_place:
                step(tb(gpu), "cpy", source, f"o{rank}")
    return root


def text_of(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode") + "\n"
