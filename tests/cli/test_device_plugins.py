"""Finding device plug-ins, refusing faulty ones, and what `tutti info` says of them."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tutti_command import BIN, Case, environment, main, tutti

ROOT = Path(__file__).resolve().parents[2]
PRETEND = BIN.parent / "examples" / "pretend.so"
CAVEAT = "has run only against test doubles, not on hardware"


def settings(*plugins: Path | str, **more: str) -> dict[str, str]:
    """Without OpenCL and CUDA, whose drivers are slow to start."""
    listed = ":".join(map(str, plugins))
    return environment(TUTTI_DEVICE_PLUGINS=listed, OCL_ICD_VENDORS="/none", CUDA_VISIBLE_DEVICES="", **more)


def report(*plugins: Path | str, **more: str) -> dict[str, Any]:
    whole = json.loads(tutti("info", "--json", env=settings(*plugins, **more)).stdout.decode())
    return {k: {item["name"]: item for item in v} if isinstance(v, list) else v for k, v in whole.items()}


def run_on(device: str, *plugins: Path | str, **more: str) -> subprocess.CompletedProcess[bytes]:
    return tutti(
        "run", "-n", "2", "--devices", device, str(BIN / "allreduce"), env=settings(*plugins, **more)
    )


def compile_plugin(output: Path, *arguments: str | Path, source: bytes = b"") -> Path:
    command = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", "-o", output, *arguments]
    subprocess.run(command, input=source, check=True)
    return output


class Plugins(Case):
    folder: Path
    flawed: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp(prefix="plug-ins é "))
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        cls.flawed = compile_plugin(cls.folder / "flawed.so", ROOT / "tests/plugins/flawed.c")

    def new_folder(self, *copies: str) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name in copies:
            shutil.copy(PRETEND, folder / name)
        return folder

    def test_the_example_passes_the_selftest(self) -> None:
        result = tutti(
            "selftest", "-n", "3", "--devices", "pretend:auto,pretend:auto,cpu", env=settings(PRETEND)
        )
        self.assertEqual(result.returncode, 0, result.stdout.decode())
        self.assertIn(b"Pretend card B", result.stdout)

    def test_info_says_what_has_not_met_hardware(self) -> None:
        found = report(PRETEND)
        for group, names in [("backends", ["mlu", "ascend"]), ("libraries", ["cncl", "hccl"])]:
            caveats = {name: item["caveat"] for name, item in found[group].items() if item["caveat"]}
            self.assertEqual(caveats, dict.fromkeys(names, CAVEAT))
        self.assertRegex(
            tutti("info", env=settings()).stdout.decode(), f"(?s)mlu .*{CAVEAT}\n  ascend .*{CAVEAT}"
        )
        self.assertEqual(found["backends"]["pretend"]["plugin"], str(PRETEND))
        self.assertEqual(found["devices"]["pretend:1"]["memory_bytes"], 1 << 30)

    def test_a_plugin_that_was_not_built_names_its_variable(self) -> None:
        for kind, variable in [("mlu", "NEUWARE_HOME"), ("ascend", "ASCEND_HOME_PATH")]:
            if not (BIN.parent / "lib/tutti-plugins" / f"{kind}.so").exists():
                self.assert_refused(
                    run_on(f"{kind}:0"), 2, f"no plug-in {kind}.so: build Tutti with {variable}"
                )

    def test_kinds_come_in_order_and_the_first_file_wins(self) -> None:
        first, second = (
            self.new_folder("zeta.so", "alpha.so", "notes.txt"),
            self.new_folder("zeta.so", "mlu.so"),
        )
        found = report("", first, f"{second}/", "")
        self.assertEqual(list(found["backends"]), ["cpu", "cuda", "opencl", "mlu", "ascend", "alpha", "zeta"])
        self.assertEqual(list(found["devices"])[-4:], ["alpha:0", "alpha:1", "zeta:0", "zeta:1"])
        self.assertEqual(found["backends"]["zeta"]["plugin"], str(first / "zeta.so"))
        self.assertIsNone(found["settings"]["TUTTI_DEVICE_PLUGINS"]["problem"])

    def test_a_program_that_names_none_loads_none(self) -> None:
        note = self.folder / "loaded"
        for device in ["auto", "cpu", "pretend"]:
            self.assertEqual(run_on(device, self.flawed, PRETEND, "/no/such", LOADED=str(note)).returncode, 0)
        self.assertFalse(note.exists())
        self.assertEqual(run_on("FLAWED:1", self.flawed, LOADED=str(note)).returncode, 0)
        self.assertTrue(note.exists())

    def test_bad_settings_are_named(self) -> None:
        crowd = self.new_folder()
        for i in range(31):
            (crowd / f"kind{i:02}.so").symlink_to(PRETEND)
        for entry, text in [
            ("/no/such/folder", "can't find /no/such/folder"),
            (self.new_folder("libFoo-1.so"), "libFoo-1.so must be called KIND.so"),
            (self.new_folder("sixteen_letters_.so"), "must be called KIND.so"),
            (self.new_folder("cuda.so"), 'the name "cuda" is taken'),
            (crowd, "kind30.so is one plug-in more than the 32"),
        ]:
            with self.subTest(text):
                result = tutti("info", env=settings(entry))
                self.assertEqual(result.returncode, 2)
                self.assertIn(text, result.stderr.decode())
        self.assert_refused(
            run_on("mine:0", "/no/mine.so"), 2, "TUTTI_DEVICE_PLUGINS: can't find /no/mine.so"
        )

    def test_files_that_are_no_plugins_are_refused(self) -> None:
        folder = self.new_folder()
        (folder / "text.so").write_text("INPUT(libfoo.so)\n" * 10)
        (folder / "empty.so").touch()
        (folder / "cut.so").write_bytes(PRETEND.read_bytes()[:5000])
        os.mkfifo(folder / "pipe.so")
        sdk = compile_plugin(folder / "other.so", "-xc", "-", "-Wl,-soname,libgone.so.3", source=b"int call;")
        compile_plugin(folder / "orphan.so", ROOT / "examples/pretend.c", "-Wl,--no-as-needed", sdk)
        found = report(folder, PRETEND)
        for kind, text in [
            ("text", "it is no shared library"),
            ("empty", "it is no shared library"),
            ("pipe", "it is no shared library"),
            ("cut", "it is cut short, at 5000 bytes"),
            ("other", "it does not export tutti_plugin_device"),
            ("orphan", "libgone.so.3: cannot open"),
        ]:
            self.assertIn(f"{folder}/{kind}.so: {text}", found["backends"][kind]["reason"])
        self.assertIn("pretend:1", found["devices"])
        self.assert_refused(run_on("orphan", folder), 2, "libgone.so.3")

    def test_flawed_plugins_are_refused(self) -> None:
        for flaw, text in [
            ("version", "it is for version 2 of the plug-in interface"),
            ("no size", "tutti_device_plugin.size is 0"),
            ("huge", "tutti_device_plugin.size is 18446744073709551615"),
            ("no copy", "tutti_device_plugin lacks `copy`"),
            ("half a pair", "lacks `release_pinned`"),
            ("streams", "tutti_plugin_streams lacks `create`"),
            ("no load", "tutti_plugin_vendor lacks `load`"),
            ("none", "finds no device"),
            ("negative", "counts -1 devices"),
            ("legion", "counts 1073741824 devices"),
            ("asleep", "flawed can't look for devices: the driver is asleep"),
            ("strange", "flawed can't look for devices: the driver is asleep"),
            ("mute", "its plug-in gave no reason"),
        ]:
            with self.subTest(flaw):
                self.assert_refused(run_on("flawed:0", self.flawed, FLAW=flaw), 2, text)

    def test_structs_of_other_releases_are_taken(self) -> None:
        for flaw in ["earlier", "later"]:
            self.assertEqual(run_on("flawed:auto", self.flawed, FLAW=flaw).returncode, 0, flaw)

    def test_flaws_that_show_later(self) -> None:
        device = report(self.flawed, FLAW="endless")["devices"]["flawed:0"]
        self.assertEqual((device["model"], device["version"]), ("m" * 127, "v" * 63))
        found = report(self.flawed, FLAW="busy")["devices"]
        self.assertIsNone(found["flawed:0"]["problem"])
        self.assertEqual(found["flawed:1"]["problem"], "flawed:1 can't open: the driver is asleep")
        self.assertIn("lacks `join`", report(self.flawed, FLAW="no join")["libraries"]["PCCL"]["reason"])
        result = subprocess.run(
            [BIN / "devices"], env=settings(self.flawed, FLAW="misaligned"), capture_output=True
        )
        self.assertIn(b"not aligned to 64 bytes", result.stderr)

    def test_a_library_that_never_returns_is_named_and_done_without(self) -> None:
        def gather(flaw: str) -> str:
            patience = {"TUTTI_TIMEOUT": "3", "TUTTI_WARN_AFTER": "1"}
            call = "bench allgather -n 2 --devices flawed:auto -b 1M -e 1M -w 0 --iters 1".split()
            result = tutti(*call, env=settings(self.flawed, FLAW=flaw, **patience))
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn(b"still waiting for PCCL", result.stderr)
            self.assertIn(b"goes on without PCCL: PCCL has not finished in 3 s", result.stderr)
            return result.stderr.decode()

        flaws = ["stuck joining", "stuck sending", "stuck for good", "stuck interrupting"]
        with ThreadPoolExecutor() as pool:
            joining, sending, *lost = pool.map(gather, flaws)
        self.assertNotRegex(joining, "parted|left behind")
        self.assertEqual((sending.count("parted with unfinished work"), "left behind" in sending), (2, False))
        for log in lost:
            self.assertEqual(log.count("PCCL on flawed:1 has not stopped in 5 s"), 1)
            self.assertNotIn("parted", log)

    def test_a_selftest_loads_only_the_kinds_that_it_names(self) -> None:
        note = self.folder / "loaded by a selftest"
        flags = "--json --devices cpu --only setup.open".split()
        result = tutti("selftest", *flags, env=settings(self.flawed, LOADED=str(note)))
        self.assertEqual(json.loads(result.stdout)["verdict"], "passed")
        self.assertFalse(note.exists())


if __name__ == "__main__":
    main()
