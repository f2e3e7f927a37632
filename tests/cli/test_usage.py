"""Commands and flags, as typed and as mistyped."""

import re

from tutti_command import Case, main, tutti


class Usage(Case):
    def test_every_listed_command_has_help(self) -> None:
        commands = re.findall(r"^  (\w+) ", tutti("--help").stdout.decode(), re.MULTILINE)
        self.assertLessEqual({"run", "info"}, set(commands))
        for command in commands:
            result = tutti(command, "--help")
            self.assertEqual(result.returncode, 0)
            self.assertIn(f"usage: tutti {command} ".encode(), result.stdout)
            self.assertEqual(tutti("help", command).stdout, result.stdout)

    def test_no_command_is_a_mistake(self) -> None:
        result = tutti()
        self.assertEqual((result.returncode, result.stdout), (2, b""))
        self.assertEqual(result.stderr, tutti("--help").stdout)

    def test_version(self) -> None:
        self.assertRegex(tutti("--version").stdout, rb"^tutti \d+\.\d+\.\d+\n$")

    def test_mistakes(self) -> None:
        for line, text in [
            ("rnu", "did you mean `tutti run`?"),
            ("infos", "did you mean `tutti info`?"),
            ("%s%n", 'no command "%s%n"'),
            ("--verbose", 'no flag "--verbose"'),
            ("info --jsno", "did you mean --json?"),
            ("info -json", "did you mean --json?"),
            ("info --json=yes", "--json takes no value"),
            ("info extra", 'unexpected argument "extra"'),
            ("run -n 2 --keepgoing true", "did you mean --keep-going?"),
            ("run -n 2 --device=cpu true", "no flag --device; did you mean --devices?"),
            ("run -x true", "no flag -x; see `tutti run --help`"),
            ("run -n", "-n needs a value"),
            ("run -n 2", "name a program"),
            ("run true", "how many ranks"),
            ("run -n two true", '-n: "two" is no whole number from 1 to 1024'),
            ("run -n 0 true", '"0" is no whole number'),
            ("run -n 1025 true", '"1025" is no whole number'),
            ("run -n 2 --bind core true", '--bind: "core" is not one of auto|none'),
        ]:
            with self.subTest(line):
                self.assert_refused(tutti(*line.split()), 2, text)

    def test_spellings_of_a_flag(self) -> None:
        for flag in ["-n 2", "-n2", "-n=2", "--ranks 2", "--ranks=2", "-n 5 -n 2 --"]:
            self.assertEqual(tutti("run", *flag.split(), "echo").stdout, b"\n\n", flag)

    def test_flags_after_the_program_are_its_own(self) -> None:
        result = tutti("run", "-n", "1", "printf", "[%s]", "--help", "-n", "--", "", "a  *")
        self.assertEqual(result.stdout, b"[--help][-n][--][][a  *]")

    def test_full_disk(self) -> None:
        with open("/dev/full", "wb") as full:
            result = tutti("--version", stdout=full)
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"No space left", result.stderr)


main()
