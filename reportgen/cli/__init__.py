"""The command line: arguments, progress and exit status."""

import atexit
import gc
import signal
import sys
import traceback

from reportgen.cli.commands import app
from reportgen.cli.terminal import remark
from reportgen.core.errors import InputError

BAD_INPUT = 2
OUR_BUG = 3


def main() -> None:
    # Imports and page layout make millions of lasting objects, which the default threshold scans again and again.
    gc.set_threshold(1_000_000, 20, 20)
    atexit.register(gc.freeze)  # nor is there any need to scan them on the way out
    # A CI system stops a job with SIGTERM, and the last good report must survive that as it does Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="reportgen")
    except InputError as error:
        remark("\n".join(line if line.startswith(" ") else f"error: {line}" for line in str(error).split("\n")))
        sys.exit(BAD_INPUT)
    except Exception:
        traceback.print_exc()
        remark("error: This is a bug in reportgen. Please report it with the traceback above.")
        sys.exit(OUR_BUG)
