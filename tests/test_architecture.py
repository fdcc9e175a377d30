"""The light commands stay light, and the page on the design names files that exist."""

import re
import subprocess
import sys

from support import ROOT

HEAVY = ["matplotlib", "numpy", "pandas", "scipy", "sklearn", "weasyprint"]
COMMAND = """
import atexit, sys
from reportgen import cli
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
cli.main()
"""


def test_help_and_diff_import_nothing_heavy():
    report = str(ROOT / "tests/fixtures/format-1-validation/results.json")
    for arguments in (["--help"], ["diff", report, report]):
        done = subprocess.run([sys.executable, "-c", COMMAND, *arguments], capture_output=True, text=True)
        modules = done.stderr.split()
        assert (done.returncode, "reportgen.cli" in modules) == (0, True), done.stderr
        assert [name for name in HEAVY if name in modules] == []


def test_every_file_that_the_page_names_exists():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w/]+(?:/|\.py|\.md))`", page))
    assert len(named) > 10
    assert [name for name in named if not (ROOT / name).exists() and not (ROOT / "reportgen" / name).exists()] == []
