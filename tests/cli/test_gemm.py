"""`tutti gemm`."""

from __future__ import annotations

import ast
import gzip
import os
import re
import resource
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tutti_command import TUTTI, Case, environment, main, tutti, wait_until

Rows = list[list[Any]]
LETTERS = {"b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
LETTERS |= {"f2": "e", "f4": "f", "f8": "d", "c8": "f", "c16": "d"}
A: Rows = [[1, 2, 3], [4, 5, 6]]
B: Rows = [[1, 0], [2, -1], [0, 3]]
ARRAY = "%%MatrixMarket matrix array real general\n"
COORDINATE = "%%MatrixMarket matrix coordinate real general\n"


def npy_head(header: str, version: int = 1) -> bytes:
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header.encode()


def npy(rows: Rows, descr: str = "<f8", fortran: bool = False, version: int = 1, shape: Any = None) -> bytes:
    shape = (len(rows), len(rows[0])) if shape is None else shape
    values = [value for line in (zip(*rows) if fortran else rows) for value in line]
    if descr[1] == "c":
        values = [part for value in values for part in (value.real, value.imag)]
    data = struct.pack(
        f"{'>' if descr[0] == '>' else '<'}{len(values)}{LETTERS.get(descr[1:], 'd')}", *values
    )
    return (
        npy_head(f"{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n", version) + data
    )


def load(data: bytes) -> tuple[str, tuple[int, ...], list[Any]]:
    """The type, the shape and the elements of a .npy file in C order."""
    end = 10 + struct.unpack("<H", data[8:10])[0]
    header = ast.literal_eval(data[10:end].decode())
    assert data[:8] == b"\x93NUMPY\1\0" and end % 64 == 0 and not header["fortran_order"]
    code = header["descr"][1:]
    values = [value for (value,) in struct.iter_unpack(header["descr"][0] + LETTERS[code], data[end:])]
    if code[0] == "c":
        values = [complex(*pair) for pair in zip(values[::2], values[1::2])]
    return code, header["shape"], values


def flat_product(a: Rows, b: Rows) -> list[Any]:
    return [sum(x * y for x, y in zip(row, column)) for row in a for column in zip(*b)]


class Gemm(Case):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.c = self.folder / "c.npy"

    def gemm(self, a: bytes | str, b: bytes | str, *flags: str, **options: Any) -> Any:
        for name, data in ("a", a), ("b", b):
            (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tutti("gemm", "a", "b", "-o", "c.npy", "--devices", "cpu", *flags, cwd=self.folder, **options)

    def product(self, a: bytes | str, b: bytes | str, *flags: str) -> Any:
        result = self.gemm(a, b, *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        return load(self.c.read_bytes())

    def assert_reads_as(self, data: bytes | str, rows: Rows) -> None:
        side = len(rows[0])
        identity = npy([[i == j for j in range(side)] for i in range(side)], "|b1")
        with self.subTest(data):
            self.assertEqual(
                self.product(data, identity)[1:], ((len(rows), side), [x for r in rows for x in r])
            )

    def assert_bad(self, data: bytes | str, text: str) -> None:
        self.c.write_bytes(b"old")
        with self.subTest(data[:120]):
            self.assert_refused(self.gemm(data, npy(B)), 1, text)
            self.assert_nothing_changed()

    def assert_nothing_changed(self) -> None:
        self.assertEqual(
            (sorted(os.listdir(self.folder)), self.c.read_bytes()), (["a", "b", "c.npy"], b"old")
        )

    def test_every_type_order_and_version(self) -> None:
        for i, (code, order) in enumerate((code, order) for code in LETTERS for order in "<>"):
            a = [
                [x % 2 if code == "b1" else x + 1j * x * x if code[0] == "c" else x for x in row] for row in A
            ]
            b = [[abs(x) % 2 for x in row] for row in B] if code[0] in "bu" else B
            with self.subTest(order + code):
                files = npy(a, order + code, i % 4 > 1, i % 3 + 1), npy(b, order + code, i % 5 > 2)
                wanted = code if code[0] in "fc" else "f8"
                self.assertEqual(self.product(*files), (wanted, (2, 2), flat_product(a, b)))

    def test_the_wider_type_wins(self) -> None:
        for first, second, flags, wanted in [
            ("<f2", "<f4", [], "f4"),
            ("<f8", ">c8", [], "c16"),
            ("<c8", "<f2", [], "c8"),
            ("<f4", "<i2", [], "f8"),
            ("<f8", "<i8", ["-d", "float32"], "f4"),
        ]:
            self.assertEqual(
                self.product(npy(A, first), npy(B, second), *flags), (wanted, (2, 2), [5, 7, 14, 13])
            )
        self.assert_refused(self.gemm(npy(A), npy(B, "<c8"), "-d", "f64"), 1, "b is complex")

    def test_vectors_and_empty_matrices(self) -> None:
        vector = npy([[1, 2, 3]], shape=(3,))
        self.assertEqual(self.product(npy(A), vector)[1:], ((2,), [14, 32]))
        self.assertEqual(self.product(vector, npy(B))[1:], ((2,), [5, 7]))
        self.assertEqual(self.product(vector, vector)[1:], ((), [14]))
        self.assertEqual(self.product(npy([], shape=(2, 0)), ARRAY + "0 1\n")[1:], ((2, 1), [0, 0]))
        self.assertEqual(self.product(npy([], shape=(0, 3)), npy(B))[1:], ((0, 2), []))

    def test_long_files_convert_in_chunks(self) -> None:
        row = [i % 251 for i in range(150000)]
        b = npy([row], ">f8", shape=(len(row),))
        self.assertEqual(self.product(npy([row], "<i4"), b)[2], [sum(x * x for x in row)])

    def test_every_kind_of_market_file(self) -> None:
        for kind, body, rows in [
            ("array real general", "2 3;1;4;2;5;3;6", A),
            ("array integer symmetric", "2 2;1;2;3", [[1, 2], [2, 3]]),
            ("array real skew-symmetric", "3 3;1;2;3", [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
            ("array complex hermitian", "2 2;1 0;2 3;4 0", [[1, 2 - 3j], [2 + 3j, 4]]),
            ("array complex symmetric", "2 2;1 1;2 3;4 0", [[1 + 1j, 2 + 3j], [2 + 3j, 4]]),
            ("coordinate real general", "2 3 3;2 3 .5;1 1 -1;2 3 2", [[-1, 0, 0], [0, 0, 2.5]]),
            ("coordinate real general", "1 2 0", [[0, 0]]),
            ("coordinate pattern symmetric", "2 2 2;2 1;2 2", [[0, 1], [1, 1]]),
            ("coordinate unsigned-integer symmetric", "2 2 1;1 2 7", [[0, 7], [7, 0]]),
            ("coordinate double skew-symmetric", "2 2 1;2 1 7", [[0, -7], [7, 0]]),
            ("coordinate complex hermitian", "2 2 1;1 2 1 2", [[0, 1 + 2j], [1 - 2j, 0]]),
        ]:
            self.assert_reads_as(f"%%MatrixMarket matrix {kind}\n" + body.replace(";", "\n") + "\n", rows)

    def test_files_as_people_save_them(self) -> None:
        plain = COORDINATE + "% größe\n1 2 2\n1 1 150\n1 2 -2\n"
        for data in [
            plain.replace("\n", "\r\n"),
            plain.replace("\n", "\r"),
            plain.replace(" ", "\u00a0"),
            plain.replace(" ", "\t").rstrip(),
            "\n" + plain.upper().replace("\n", "  \n\n  "),
            plain[1:].replace(" general", ""),
            plain.replace("1 1 150", "1.000e+00 +1 1.5D+02 % a remark"),
            plain.replace("größe", "x" * 100000),
            *(("\ufeff" + plain).encode(encoding) for encoding in ["utf-8", "utf-16-le", "utf-16-be"]),
            plain.encode("latin-1"),
            gzip.compress(plain.encode()),
            gzip.compress(npy([[150, -2]])),
            npy_head('{"shape":(1L,2L),"fortran_order":False,"descr":"<i2"}') + struct.pack("<2h", 150, -2),
        ]:
            self.assert_reads_as(data, [[150, -2]])

    def test_bad_numpy_files_are_named(self) -> None:
        whole = npy(A)
        self.assert_bad(b"", "a is empty")
        self.assert_bad(whole[:30], "a: the file is truncated: it ends inside its header")
        self.assert_bad(whole[:-1], "a: the file is truncated: it has 5 of the 6 elements")
        self.assert_bad(whole + whole, "a: the file goes on after its 2 x 3 matrix")
        self.assert_bad(gzip.compress(whole)[:-5], "a: the gzip file is truncated")
        self.assert_bad(gzip.compress(whole[:-8]), "it has 5 of the 6 elements")
        self.assert_bad(npy(A, version=4), "version is 4.0")
        self.assert_bad(b"\x93NUMPY\2\0\xff\xff\xff\xff", "a header of 4294967295 bytes is absurd")
        self.assert_bad(npy(A, shape=(2**64 + 2, 3)), "a side of 18446744073709551618 is absurd")
        self.assert_bad(npy(A, shape=(2**31 - 1, 2**31 - 1)), "it has 6 of the 4611686014132420609 elements")
        self.assert_bad(npy(A, shape=(-2, 3)), "should have a size")
        self.assert_bad(npy(A, shape=(1, 2, 3)), "3 dimensions")
        self.assert_bad(npy(A, "|O"), "'|O' (Python objects)")
        self.assert_bad(npy_head("{'descr': [('x', '<f8')]}"), "records")
        self.assert_bad(npy_head("{'descr': '<f8', 'shape': (0, 3)}"), "lacks 'fortran_order'")
        self.assert_bad(b"PK\3\4\x14\0", ".npz")
        self.assert_bad(npy(B), "the inner sizes differ: a is 3 x 2, but b is 3 x 2")

    def test_bad_market_files_are_named(self) -> None:
        symmetric = COORDINATE.replace("general", "symmetric")
        self.assert_bad("1,2,3\n", "a is neither a NumPy .npy file nor a Matrix Market file")
        self.assert_bad(ARRAY.replace("real", "quaternion"), 'a:1: the field: "quaternion" is not one of')
        self.assert_bad(ARRAY, "ends before the line of sizes")
        self.assert_bad(ARRAY + "1 3\n1.000\n2.000\n", "truncated: it has 2 of its 3 entries")
        self.assert_bad(
            ARRAY + "100000 100000\n1\n", "a:2: the file is truncated: 10000000000 entries can't fit"
        )
        self.assert_bad(ARRAY + "1 3\n1\n2\n3\n4\n", "a:6: the file goes on after the 3 entries")
        self.assert_bad(ARRAY + "2 3\n1 2 3\n4 5 6\n", "a:3: the line has 3 words")
        self.assert_bad(ARRAY + "1 3\n1\n2,5\n3\n", 'a:4: "2,5" is no number; use a decimal point')
        self.assert_bad(ARRAY + "1 3\n1\n1e999\n3\n", "1e999 is too large")
        self.assert_bad(ARRAY + "-1 3\n", "the number of rows is -1")
        self.assert_bad(
            COORDINATE + "2 3 1\n0 1 5\n", "a:3: the row is 0, but must be a whole number from 1 to 2"
        )
        self.assert_bad(COORDINATE + "2 3 1\n1 4 5\n", "the column is 4")
        self.assert_bad(COORDINATE + "2 3 1\n1      2", "it seems to be truncated")
        self.assert_bad(symmetric + "2 3 0\n", "must be square")
        self.assert_bad(symmetric + "3 3 2\n2 1 5\n1 2 5\n", "a:4: row 1, column 2 has a value already")
        self.assert_bad(COORDINATE.replace("general", "skew-symmetric") + "3 3 1\n1 1 5\n", "must be zero")
        vast = COORDINATE + "2000000000 2000000000 0\n"
        self.assert_refused(self.gemm(vast, vast), 1, "as dense float64 matrices, but this machine has")

    def test_market_output_and_pipes(self) -> None:
        self.gemm(npy([[0.1, 2], [3, 4]]), npy([[1, 0], [0, 1j]], "<c16"), "-o", "c.MTX")
        wanted = "%%MatrixMarket matrix array complex general\n2 2\n0.10000000000000001 0\n3 0\n0 2\n0 4\n"
        self.assertEqual((self.folder / "c.MTX").read_text(), wanted)
        result = tutti("gemm", "-", "c.MTX", "-o", "-", "--devices=cpu", cwd=self.folder, input=npy([[0, 2]]))
        self.assertEqual(load(result.stdout), ("c16", (1, 2), [6, 8j]))
        self.assertIn(b"100.0%", result.stderr)

    def test_each_device_has_a_share(self) -> None:
        ones = npy([[1] * 600] * 600, "<f4")
        result = self.gemm(ones, ones, "--devices", "cpu,cpu")
        self.assertRegex(result.stdout, rb"^c.npy: 600 x 600 float32, computed in ")
        shares = [float(share) for share in re.findall(rb"\n  cpu +([\d.]+)%", result.stdout)]
        self.assertEqual((len(shares), round(sum(shares))), (2, 100))
        self.assertEqual(set(load(self.c.read_bytes())[2]), {600})
        result = self.gemm(npy(A), npy(B), "--devices", "all", "-q")
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, b"", b""))

    def test_large_integers_get_a_warning(self) -> None:
        self.assertIn(b"can reach 2^53", self.gemm(npy([[2**53 + 1]], "<i8"), npy([[1]], "<i8")).stderr)
        self.assertEqual(self.gemm(npy(A, "<i8"), npy(B, "<i8"), "-q").stderr, b"")

    def test_a_failed_write_keeps_the_old_file(self) -> None:
        self.c.write_bytes(b"old")
        files = npy([[1]] * 100), npy([[1] * 100])
        result = self.gemm(*files, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
        self.assert_refused(result, 1, "can't write c.npy: File too large")
        self.assert_refused(self.gemm(*files, "-o", "no/c.npy"), 1, "can't write no/c.npy")
        self.assert_nothing_changed()

    def test_long_work_shows_progress_and_a_signal_leaves_nothing(self) -> None:
        self.assert_bad(b"", "empty")
        (self.folder / "b").write_text(COORDINATE + "3 1 0\n")
        command = [TUTTI, "gemm", "-", "b", "-o", "c.npy", "--devices", "cpu"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(command, cwd=self.folder, env=environment(), **pipes) as process:
            assert process.stdin and process.stderr
            feed, said = process.stdin.write, process.stderr.read
            os.set_blocking(process.stderr.fileno(), False)
            feed((COORDINATE + "1 3 1000000000\n").encode())
            shown = rb"reading standard input: \d+%"
            wait_until(
                lambda: feed(b"1 1 1\n" * 500) and re.match(shown, said(99) or b""), "progress was shown"
            )
            self.assertEqual(len(os.listdir(self.folder)), 4)
            process.terminate()
            self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assert_nothing_changed()

    def test_mistakes_in_the_command(self) -> None:
        self.assert_refused(tutti("gemm", "a", "b"), 2, "tutti gemm A B -o C")
        self.assert_refused(tutti("gemm", "-", "-", "-o", "c"), 2, "only one matrix")
        self.assert_refused(tutti("gemm", "a", "b", "-o", "c.mtx.gz"), 2, "can't write a .gz file")
        self.assert_refused(tutti("gemm", "a", "b", "-o", "c", "-d", "int8"), 2, "--datatype is int8")
        self.assert_refused(
            tutti("gemm", "a", "b", "-o", "c", cwd=self.folder), 1, "can't open a: No such file"
        )
        self.assert_refused(
            tutti("gemm", ".", "b", "-o", "c", cwd=self.folder), 1, "can't read .: Is a directory"
        )
        self.assert_refused(self.gemm(npy(A), npy(B), "--devices", "cpu,"), 2, "no list")


if __name__ == "__main__":
    if b"can't load" in tutti("bench", "gemm", "1", "--devices", "cpu", "--iters", "1").stderr:
        print("skipped: no CBLAS")
        sys.exit(77)
    main()
