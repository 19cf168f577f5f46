"""The errors that users see. Each message names the file, the cause and the fix."""

import errno
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FIXES = {
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EDQUOT: "Free some space and run the command again.",
    errno.EFBIG: "Raise the file size limit, or write to another disk.",
    errno.EACCES: "Change its permissions, or choose another place.",
    errno.EPERM: "Change its permissions, or choose another place.",
    errno.EROFS: "Choose a place that can be written to.",
}


class VclError(Exception):
    """A failure that the user can put right, such as a file that cannot be read.

    The message names the file, the cause and the fix. The command prints it without a traceback, and exits
    with 1.
    """


class UsageError(VclError):
    """A wrong call: an unknown name, a bad value, or arguments that do not go together.

    The command prints the message, and exits with 2.
    """


class MissingPluginError(UsageError):
    """A recipe or a run names a method or another part that neither vcl nor an installed package has.

    Attributes:
        key: The recipe key that names the part.
    """

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class NoModelError(UsageError):
    """The workspace holds no run that suits a command, but a pretrained model would.

    Attributes:
        flags: The flags to add to the command, which then prints itself with them.
    """

    def __init__(self, message: str, flags: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.flags = list(flags)


class NewerFormatError(VclError):
    """A stored file was written by a newer vcl, and must be left as it is."""


class RankZeroError(VclError):
    """Rank 0 has failed and reports the cause, so this rank exits without a message."""


class PeerLostError(VclError):
    """Another rank has ended unexpectedly. A restart may help."""


def wrap_os_error(error: OSError, path: Path | str | None = None) -> VclError:
    """Returns a `VclError` with the cause and a fix. It names `path`, or else the error's own file."""
    name = path or error.filename
    prefix = f"{name}: " if name else ""
    fix = _FIXES.get(error.errno or 0, "Check the path and run the command again.")
    return VclError(f"{prefix}{error.strerror or error}. {fix}")


def translate_os_errors(verb: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorates a verb so that it raises `VclError` in place of any `OSError` but a broken pipe."""

    @wraps(verb)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return verb(*args, **kwargs)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise wrap_os_error(error) from error

    return run


def first_line(error: BaseException) -> str:
    """Returns the first line of an error's message."""
    return str(error).strip().partition("\n")[0]


def require(condition: bool, message: str) -> None:
    """Raises a `UsageError` unless a condition holds.

    Args:
        condition: What must be true.
        message: The error's message, which names the cause and the fix.
    """
    if not condition:
        raise UsageError(message)


def format_suggestion(name: str, known: Iterable[str]) -> str:
    """Returns the advice for an unknown name: the closest known name, if any is close, and all choices."""
    choices = sorted(known)
    advice = f"Choose from: {', '.join(choices)}."
    closest = get_close_matches(name, choices, n=1)
    if closest:
        return f"Did you mean '{closest[0]}'? {advice}"
    return advice


def check_format_version(path: Path, found: object, supported: int) -> None:
    """Refuses a stored file whose format version, `found`, is not valid or is newer than `supported`."""
    if not isinstance(found, int) or found < 1:
        raise VclError(f"{path}: it has no valid format version, so vcl did not write it. Check the path.")
    if found > supported:
        raise NewerFormatError(
            f"{path}: it was written by a newer vcl (format {found}; this version reads up to "
            f"{supported}). Upgrade vcl."
        )
