"""Under `tutti run`, what torchrun would have provided: its variables, and a store."""

import os
import socket
from array import array
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.rendezvous import _rendezvous_handlers

from tutti import _native
from tutti.torch._tensors import DTYPES

Meeting = Iterator[tuple[dist.Store, int, int]]

LOOPBACK = "127.0.0.1"


def _open_store(comm: int, timeout: timedelta) -> dist.Store:
    """Rank 0 serves it, to this machine alone, on a port that the system picks."""
    size = _native.comm_size(comm)
    port = array("q", [0])
    store = None
    if _native.comm_rank(comm) == 0:
        listener = socket.create_server((LOOPBACK, 0), backlog=size)
        port[0] = listener.getsockname()[1]
        store = dist.TCPStore(
            LOOPBACK, port[0], size, True, timeout, wait_for_workers=False, master_listen_fd=listener.detach()
        )
    address = port.buffer_info()[0]
    _native.broadcast(address, address, 1, DTYPES[torch.int64], 0, comm, 0)
    if store is None:
        store = dist.TCPStore(LOOPBACK, port[0], size, False, timeout)
    _native.barrier(comm, 0)
    return store


def _meet(usual: Callable[..., Meeting], url: str, **options: Any) -> Meeting:
    if os.environ.get("MASTER_ADDR") and os.environ.get("MASTER_PORT"):
        yield from usual(url, **options)
        return
    timeout = options.get("timeout", dist.constants.default_pg_timeout)
    comm = _native.init("cpu", "launch", None, timeout.total_seconds())
    try:
        place = (_open_store(comm, timeout), _native.comm_rank(comm), _native.comm_size(comm))
    finally:
        _native.comm_destroy(comm)
    yield place


def adopt_tutti_run() -> None:
    """A program that names a store of its own, or an inner torchrun, keeps it."""
    env = os.environ
    if not all(name in env for name in ("TUTTI_JOB", "TUTTI_RANK", "TUTTI_SIZE")):
        return
    if env.get("MASTER_ADDR") and env.get("MASTER_PORT") and "RANK" in env:
        return
    rank, size = int(env["TUTTI_RANK"]), int(env["TUTTI_SIZE"])
    # Programs take LOCAL_RANK for their card's number, so each round of the cards counts as a node.
    cards = 0 if env.get("TUTTI_DEVICE") == "cpu" else torch.cuda.device_count()
    width = min(cards, size) or size
    node, local_rank = divmod(rank, width)
    place = {"RANK": rank, "WORLD_SIZE": size, "GROUP_RANK": node, "LOCAL_RANK": local_rank}
    place["LOCAL_WORLD_SIZE"] = min(width, size - node * width)
    env.update({name: str(value) for name, value in place.items()})
    _rendezvous_handlers["env"] = partial(_meet, _rendezvous_handlers["env"])
