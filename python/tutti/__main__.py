"""The `tutti` command, and `python -m tutti`.

The process becomes the real program, so signals and the exit status are that program's own.
"""

import contextlib
import os
import signal
import sys
from typing import NoReturn

from tutti import _native


def _callers_environment() -> dict[bytes, bytes]:
    """Python adds LC_CTYPE to a C locale, which the ranks should not inherit."""
    environment = dict(os.environb)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as original:
        if not any(entry.startswith(b"LC_CTYPE=") for entry in original.read().split(b"\0")):
            environment.pop(b"LC_CTYPE", None)
    return environment


def main() -> NoReturn:
    # Python ignores these two, and that would last through exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(_native.__file__), "bin", "tutti")
    os.execve(program, [program, *sys.argv[1:]], _callers_environment())


if __name__ == "__main__":
    main()
