"""Reads users' text files, and writes files so that a crash never leaves half of one."""

import codecs
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from vclcli.support.errors import VclError, wrap_os_error
from vclcli.support.temporary import PARTIAL_SUFFIX, make_partial_path

StrPath = str | os.PathLike[str]

_EMPTY_TEXTS = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def absolute_path(path: StrPath) -> Path:
    """Returns an absolute path with `~` expanded. Symlinks stay, so it is still the name the user knows."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def as_path_list(paths: StrPath | Sequence[StrPath] | None) -> list[StrPath]:
    """Returns one path, a sequence of paths or None as a list."""
    if isinstance(paths, str | os.PathLike):
        return [paths]
    return [] if paths is None else list(paths)


def split_lone_name(names: Sequence[str]) -> list[str]:
    """Returns the names as they are, or the parts of a lone one such as `car, truck`."""
    if len(names) != 1:
        return list(names)
    return [part.strip() for part in names[0].split(",") if part.strip()] or list(names)


def number_repeats(names: Iterable[str]) -> list[str]:
    """Adds `-2`, `-3` and so on to each name that is taken already, in any letter case."""
    distinct = []
    taken: set[str] = set()
    counts: Counter[str] = Counter()
    for wanted in names:
        name = wanted
        while name.casefold() in taken:
            counts[wanted] += 1
            name = f"{wanted}-{counts[wanted] + 1}"
        taken.add(name.casefold())
        distinct.append(name)
    return distinct


def read_text(path: Path, max_bytes: int) -> str:
    """Reads a file of at most `max_bytes` that a person saved in UTF-8, UTF-16 (BOM) or Windows-1252."""
    return decode_text(_read_bytes(path, max_bytes))


def decode_text(raw: bytes) -> str:
    """Decodes the bytes of such a text."""
    from bs4 import UnicodeDammit

    if raw in _EMPTY_TEXTS:  # The library would report that it found no encoding.
        return ""
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_own_text(path: Path, max_bytes: int) -> str:
    """Reads what `write_text` wrote, and a spreadsheet may have saved. File names keep their bytes."""
    from bs4.dammit import EncodingDetector

    raw, encoding = EncodingDetector.strip_byte_order_mark(_read_bytes(path, max_bytes))
    try:
        return raw.decode(encoding or "utf-8", "surrogateescape")
    except UnicodeDecodeError:
        raise VclError(f"{path}: it is not a text file. Save it as CSV, in UTF-8.") from None


def read_json(path: Path, max_bytes: int, fix: str = "Export it again") -> Any:
    """Reads a user's JSON file of at most `max_bytes`, in any encoding that `read_text` takes.

    The message for a file that is not JSON ends with `fix`.
    """
    try:
        return json.loads(read_text(path, max_bytes))
    except (ValueError, RecursionError) as error:
        raise VclError(f"{path}: it is not valid JSON ({error}). {fix}.") from None


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the limit holds for what is read as well.
            is_too_large = os.fstat(file.fileno()).st_size > max_bytes
            raw = b"" if is_too_large else file.read(max_bytes + 1)
    except OSError as error:
        raise wrap_os_error(error) from error
    if is_too_large or len(raw) > max_bytes:
        raise VclError(f"{path}: it is larger than the limit of {max_bytes:,} bytes. Check the path.")
    return raw


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Opens a binary file under a temporary name, and renames it to `path` if the block succeeds.

    Args:
        path: The file to write. Its folders are created.
        sync: Whether to flush the file to the disk before the rename, so that it also survives a power cut.
    """
    partial = make_partial_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise wrap_os_error(error, path) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Writes text atomically as UTF-8. Bytes of file names that are not UTF-8 are written unchanged."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def write_json(path: Path, value: object) -> None:
    """Writes a value atomically as indented JSON."""
    write_text(path, json.dumps(value, indent=2) + "\n")


@contextmanager
def lock_folder(folder: Path, verb: str) -> Iterator[None]:
    """Locks a folder for writing, and deletes the partial files that a killed writer left in it.

    Args:
        folder: The folder, which is created if need be.
        verb: The verb that writes it, for the error that a second writer gets.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise VclError(
            f"{folder}: another `vcl {verb}` is writing here. Wait for it to end, or choose another --out."
        ) from None
    except OSError as error:
        raise wrap_os_error(error, folder) from error
    try:
        for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
            if partial.is_file():
                partial.unlink()
        yield
    finally:
        lock.release()


def has_visible_files(folder: Path) -> bool:
    """Returns whether a folder exists and holds anything whose name does not start with a dot."""
    return folder.is_dir() and any(not name.startswith(".") for name in os.listdir(folder))
