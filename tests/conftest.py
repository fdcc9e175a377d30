import gc
import os
import signal
import sys
from dataclasses import dataclass

# Two test processes, each with a pool of threads, would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(1_000_000, 20, 20)

import pytest  # noqa: E402

from reportgen import cli  # noqa: E402


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPORTGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SOURCE_DATE_EPOCH", raising=False)
        yield


@pytest.fixture(scope="module")
def brief_importance():
    """The first page's "What drives" explains 10 rows in place of 100 or more, which is most of a small build's time.

    No finding or check reads it. It is not for tests of that table, or of a population's dots, which shrink with it.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reportgen.analyses.effects._SWARM_ROWS", 10)
        yield


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys, monkeypatch):
    """Calls the command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["reportgen", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            cli.main()
        signal.signal(signal.SIGTERM, handler)
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """A working folder with loans.csv and rules.py, and a cache of its own."""
    import support

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPORTGEN_CACHE", str(tmp_path / "cache"))
    return support.Loans(tmp_path)
