"""Checks a trace of test_launched's calls. Arguments: the file, the rank count, the world's name."""

import collections
import decimal
import json
import sys

path, size, world = sys.argv[1], int(sys.argv[2]), sys.argv[3]
with open(path, encoding="utf-8") as file:
    trace = json.load(file, parse_float=decimal.Decimal)
assert trace["otherData"] == {"format": "tutti-trace", "version": 1}, trace["otherData"]

names, rows = {}, collections.defaultdict(list)
for event in trace["traceEvents"]:
    if event["ph"] != "M":
        rows[event["pid"], event["tid"]].append(event)
    elif event["name"] == "process_name":
        names[event["pid"]] = event["args"]["name"]
    elif event["name"] == "thread_name":
        names[event["pid"], event["tid"]] = event["args"]["name"]


def spans_of(events):
    spans, begun = [], []
    for event in events:
        if event["ph"] == "B":
            begun.append(event)
        elif event["ph"] == "E":
            first = begun.pop()
            spans.append((first["ts"], event["ts"], first["name"]))
        else:
            spans.append((event["ts"], event["ts"] + event["dur"], event["name"]))
    assert not begun, begun
    return sorted(spans, key=lambda span: (span[0], -span[1]))


seen = collections.Counter()
for (process, row), events in rows.items():
    assert names[process, row].startswith(world), names[process, row]
    around = []
    for start, end, name in spans_of(events):
        while around and around[-1][1] <= start < end:
            around.pop()
        assert start <= end and (not around or end <= around[-1][1]), (name, start, end, around)
        is_step = name == "copy and reduce" or name.startswith("wait for rank ")
        assert len(around) == is_step, (name, start, around)
        seen[names[process], "step" if is_step else name] += 1
        if start < end:
            around.append((start, end, name))

for rank in (f"rank {number}" for number in range(size)):
    assert seen[rank, "allreduce"] in (20, 21), (rank, seen)
    assert seen[rank, "send"] == seen[rank, "recv"] == 10, (rank, seen)
    assert seen[rank, "step"] >= 40, (rank, seen)
