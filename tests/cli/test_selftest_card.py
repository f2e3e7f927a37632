"""`tutti selftest` on a real card: through CUDA, through OpenCL, and with both beside the CPU."""

import tutti_command
from selftests import assert_passed, checks_with, processors, selftest, skip_all
from tutti_command import Case, main

GPUS = [name for name, processor in processors().items() if processor == "GPU"]
if "cuda:0" not in GPUS:
    skip_all("there is no CUDA card")

# A kernel is compiled for each type and operation.
tutti_command.PATIENCE = 300


class Card(Case):
    def opencl(self) -> str:
        for name in GPUS:
            if name.startswith("opencl"):
                return name
        self.skipTest("the card has no OpenCL driver")

    def test_cuda(self) -> None:
        report = selftest("--devices cuda:0")
        assert_passed(report)
        self.assertLessEqual(
            {"memory.managed", "streams.wrapped", "collectives.types"}, checks_with(report, "passed")
        )

    def test_opencl(self) -> None:
        report = selftest(f"--devices {self.opencl()}")
        assert_passed(report)
        self.assertIn("compute.kernels", checks_with(report, "passed"))

    def test_mixed(self) -> None:
        assert_passed(selftest(f"--devices cuda:0,{self.opencl()},cpu,cuda:0"))


main()
