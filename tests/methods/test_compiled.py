"""Compiled code runs whatever has become of its cache."""

import runpy
import shutil
import subprocess
import sys

import numba
import pytest

from reportgen.methods.compiled import compiled


def test_code_compiles_where_no_cache_can_be_written(tmp_path, monkeypatch):
    # A file where each folder should be stops even root from writing there.
    (blocked := tmp_path / "__pycache__").touch()
    monkeypatch.setenv("HOME", str(blocked))
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    doubled = compiled(runpy.run_path(shutil.copy(__file__, tmp_path))["double"])
    assert (doubled(7), doubled.stats.cache_path) == (14, None)


def zeros_in_the_code(content):
    start = content.find(b"\x7fELF") + 64  # past the header of the machine code, where the file has any
    return content[:start] + bytes(300) + content[start + 300 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:40], zeros_in_the_code])
def test_a_damaged_cache_of_compiled_code_is_written_anew(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiled(double)(1) == 2
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert compiled(double)(2) == 4
    again = compiled(double)
    assert (again(3), again.stats.cache_hits.total()) == (6, 1)


def double(number):
    return 2 * number


@pytest.mark.slow
def test_a_build_imports_the_optional_compiler_only_for_trees():
    script = "import sys, reportgen.analyses.plan; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
