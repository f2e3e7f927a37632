"""`tutti bench gemm`."""

import json
import sys
from typing import Any

from tutti_command import Case, environment, main, tutti

QUICK = ["--devices", "cpu", "--iters", "1"]


class BenchGemm(Case):
    def report(self, *arguments: str) -> Any:
        result = tutti("bench", "gemm", *arguments, "--json")
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        return json.loads(result.stdout)

    def test_every_type_and_memory_is_right(self) -> None:
        types = {"half": 2, "bf16": 2, "float32": 2, "f64": 2, "complex64": 8, "complex128": 8}
        for index, (name, operations) in enumerate(types.items()):
            with self.subTest(name):
                memory = ["malloc", "pinned", "device"][index % 3]
                rows = self.report("1", "30x7X300", "-d", name, "--memory", memory, *QUICK)["results"]
                self.assertEqual([(row["m"], row["n"], row["k"]) for row in rows], [(1, 1, 1), (30, 7, 300)])
                self.assertEqual([(row["wrong"], row["shares"]) for row in rows], [(0, [1])] * 2)
                work = rows[1]["gflops"] * rows[1]["time_us"] * 1e3
                self.assertAlmostEqual(work / (30 * 7 * 300), operations, places=2)

    def test_each_device_has_a_share(self) -> None:
        report = self.report("700", "--devices", "cpu,cpu", "--iters", "1")
        self.assertEqual(report["devices"], ["cpu", "cpu"])
        self.assertAlmostEqual(sum(report["results"][0]["shares"]), 1, places=4)
        self.assertRegex(tutti("bench", "gemm", "8", "--iters", "1").stdout, rb"\n +8 +8 +8 .* 0  cpu \d+%")

    def test_mistakes_are_named(self) -> None:
        for size in ["0", "4x4", "4x4x4x4", "4x0x4", "4x", "1e3", "2147483648", "x"]:
            with self.subTest(size):
                self.assert_refused(tutti("bench", "gemm", size), 2, f'"{size}" is no size')
        self.assert_refused(tutti("bench", "gemm", "-d", "int32"), 2, "dtype is int32")
        self.assert_refused(tutti("bench", "gemm", "--devices", "cpu,"), 2, "no list of up to 256 devices")
        self.assert_refused(tutti("bench", "gemm", "--devices", "cuda:99"), 1, 'no device "cuda:99"')
        result = tutti("bench", "gemm", *QUICK, env=environment(TUTTI_BLAS="/no/such/blas.so"))
        self.assert_refused(result, 1, "/no/such/blas.so")
        result = tutti("bench", "gemm", "2000000000", *QUICK)
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"GiB, but cpu has", result.stderr)


if __name__ == "__main__":
    if b"can't load" in tutti("bench", "gemm", "1", *QUICK).stderr:
        print("skipped: no CBLAS")
        sys.exit(77)
    main()
