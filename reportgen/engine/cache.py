"""A content-addressed store of JSON outcomes, which one user's builds may share."""

import hashlib
import os
import platform
import re
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from reportgen.core.errors import InputError
from reportgen.models.files import digest

FOLDER_VARIABLE = "REPORTGEN_CACHE"
SIZE_VARIABLE = "REPORTGEN_CACHE_SIZE"
DEFAULT_BOUND = "2GB"

_PRIVATE = 0o700
_DIGEST_BYTES = 32
# The folder may hold other people's files, and other stores name theirs by a digest too. The suffix marks ours.
_SUFFIX = ".reportgen"
_PARTIAL_PREFIX = "partial-"
_SUBFOLDER_NAME = re.compile(r"[0-9a-f]{2}")
_ENTRY_NAME = re.compile(rf"([0-9a-f]{{62}}|{_PARTIAL_PREFIX}\w+){re.escape(_SUFFIX)}")


class Cache:
    def __init__(self) -> None:
        self.folder = Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("reportgen"))
        self.bound = _size_bound()
        self.has_grown = False

    def _path(self, key: str) -> Path:
        name = digest(_environment(), key)
        return self.folder / name[:2] / f"{name[2:]}{_SUFFIX}"

    def get(self, key: str) -> bytes | None:
        """None for an entry that is absent, damaged or another user's."""
        path = self._path(key)
        try:
            with path.open("rb") as file:
                if sys.platform != "win32" and os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                seal, content = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)  # many disks do not record reads, so the time of modification stands for the last use
        return content if seal == _seal(path, content) else None

    def put(self, key: str, content: bytes) -> None:
        """A cache that cannot be written only makes the next build slower."""
        if _DIGEST_BYTES + len(content) > self.bound:
            return
        path = self._path(key)
        if not self.has_grown:
            self._make_private()
        self.has_grown = True
        with suppress(OSError):
            path.parent.mkdir(_PRIVATE, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(_SUFFIX, _PARTIAL_PREFIX, path.parent)  # for its owner alone
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(_seal(path, content) + content)
                os.replace(partial, path)
            finally:
                Path(partial).unlink(missing_ok=True)

    def _make_private(self) -> None:
        """A folder that holds other things too keeps its mode. The entries in it are private all the same."""
        with suppress(OSError):
            self.folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
            if all(_SUBFOLDER_NAME.fullmatch(entry.name) for entry in _listing(self.folder)):
                self.folder.chmod(_PRIVATE)

    def entries(self) -> dict[str, os.stat_result]:
        """By path: the files that we wrote, and no others."""
        entries = {}
        for subfolder in _listing(self.folder):
            is_ours = _SUBFOLDER_NAME.fullmatch(subfolder.name) and not subfolder.is_symlink()
            for file in _listing(subfolder.path) if is_ours else ():
                with suppress(OSError):  # another build may have removed it
                    if file.is_file(follow_symlinks=False) and _ENTRY_NAME.fullmatch(file.name):
                        entries[file.path] = file.stat()
        return entries

    def trim(self) -> None:
        """Remove the least recently used entries until the rest fit the bound."""
        entries = self.entries()
        size = sum(status.st_size for status in entries.values())
        for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
            with suppress(OSError):
                if size > self.bound:
                    Path(path).unlink(missing_ok=True)
                    size -= entries[path].st_size

    def clear(self) -> int:
        """Remove every entry, and give their size in bytes."""
        entries = self.entries()
        try:
            for path in entries:
                Path(path).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"Cannot clear the cache in {self.folder}: {error.strerror}.") from error
        for subfolder in set(map(os.path.dirname, entries)):
            with suppress(OSError):  # it holds other files
                os.rmdir(subfolder)
        return sum(status.st_size for status in entries.values())


def _size_bound() -> int:
    text = os.environ.get(SIZE_VARIABLE, "").strip() or DEFAULT_BOUND
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", text.lower())
    if not match:
        raise InputError(f"{SIZE_VARIABLE} must be a size such as 500MB or 2.5GB, not '{text}'.")
    number, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    power = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}[prefix]
    return round(float(number) * float(base**power))


def _listing(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _seal(path: Path, content: bytes) -> bytes:
    # With the name in it, one entry copied over another counts as damage.
    return hashlib.sha256(path.stem.encode() + content).digest()


@cache
def _environment() -> str:
    """Changes with our own code, the version of any installed package, Python or the kind of machine."""
    installed = {entry.name for folder in sys.path if os.path.isdir(folder) for entry in Path(folder).glob("*.*-info")}
    return digest(code_digest(), sorted(installed), sys.version, platform.machine(), sys.platform)


@cache
def code_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
