"""Reads files however an editor or a shell saved them."""

import codecs
import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from descheduler.errors import InputError

STDIN = "-"
MIB = 1 << 20
_MOST_GZIP_RATIO = 1032
_MARKS = (  # UTF-32 first: its little-endian mark starts with UTF-16's.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def bundled(relative: str) -> Path:
    """A file of `schemas/` or `kustomize/`: from the wheel, or else from the checkout."""
    package = Path(__file__).parent
    in_wheel = package / "_bundled"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / relative


@contextmanager
def file_in_memory(content: bytes) -> Iterator[str]:
    """The path of a file with this content. `ssl` wants a file, and a pod may have no writable folder."""
    in_memory = hasattr(os, "memfd_create")
    with open(os.memfd_create("pem"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name


def read_bytes(path: str, what: str, limit: int) -> bytes:
    try:
        if path == STDIN:
            return _read_within(sys.stdin.buffer, path, limit)
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise _too_large(path, limit)
            return _read_within(file, path, limit)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror or error}") from error


def as_utf8(data: bytes, path: str, limit: int) -> bytes:
    """The content without gzip, a byte order mark, UTF-16 or UTF-32."""
    try:
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as unzipped:
                # Seeking keeps nothing, so a small file that unpacks to gigabytes is refused before it takes memory.
                if len(data) * _MOST_GZIP_RATIO > limit and unzipped.seek(limit + 1) > limit:
                    raise _too_large(path, limit)
                unzipped.seek(0)
                data = _read_within(unzipped, path, limit)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut short: {error}") from error
    encoding = next((name for marks, name in _MARKS if data.startswith(marks)), None)
    if encoding is None and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding).encode() if encoding else data.removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        raise InputError(f"{path}: not valid {encoding} text; save it as UTF-8") from error


def _read_within(file: IO[bytes] | gzip.GzipFile, path: str, limit: int) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(MIB):
        content.write(chunk)
        if content.tell() > limit:
            raise _too_large(path, limit)
    return content.getvalue()


def _too_large(path: str, limit: int) -> InputError:
    return InputError(f"{path}: larger than the limit of {limit // MIB:,} MiB")
