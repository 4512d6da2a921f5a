"""The backup file: gzipped JSON lines, a header and then each table's rows. It is the same for both databases."""

import gzip
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from django.core.exceptions import ValidationError
from msgspec import Struct

from effects.server.data import publish

_HEADER_BYTES = 1024 * 1024


class Header(Struct):
    format: Literal["quiesce-backup-1"]
    made_at: datetime
    migrations: list[tuple[str, str]]
    last_ids: dict[str, int]
    """By table. Pruning may have removed the rows that had them, and no id may be given out twice."""


class Rows(Struct):
    table: str
    columns: list[str]
    values: list[list[Any]]


def write(path: Path, header: Header, contents: Iterable[Rows]) -> None:
    """`path` appears only when it is whole and on disk, and only its owner can read it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as draft:
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=draft) as packed:
            packed.write(msgspec.json.encode(header) + b"\n")
            for rows in contents:
                packed.write(msgspec.json.encode(rows) + b"\n")
        draft.flush()
        publish(Path(draft.name), path)


def verify(path: Path) -> Header:
    """Read the whole file against its checksum."""
    try:
        with gzip.open(path) as packed:
            try:
                header = msgspec.json.decode(packed.readline(_HEADER_BYTES), type=Header)
            except (gzip.BadGzipFile, msgspec.DecodeError, UnicodeError):
                raise ValidationError(f"{path} is not a file that `quiesce backup` made.") from None
            while packed.read(_HEADER_BYTES):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValidationError(f"{path} is damaged or cut short ({error}). Nothing was restored.") from error
    return header


def read(path: Path) -> Iterator[Rows]:
    with gzip.open(path) as packed:
        packed.readline()
        for line in packed:
            yield msgspec.json.decode(line, type=Rows)
