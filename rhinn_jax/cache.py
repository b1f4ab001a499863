"""The folder in which commands keep compiled programs.

JAX writes an entry in place and never replaces one, so one that was cut short would warn for ever.
Its own bound on the folder locks it and reads every entry's age at each write.
"""

import contextlib
import glob
import os
import re
import warnings
from pathlib import Path

MAX_BYTES = 2**30
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.*?)'")


def use_cache() -> None:
    """Before JAX is imported. A folder that the user has named to JAX is left to them."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rhinn-jax"
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        return
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder)) == str(folder):
        trim(folder)
        _replace_unreadable(folder)


def trim(folder: Path, most: int = MAX_BYTES) -> None:
    """Delete the oldest entries beyond `most` bytes."""
    with contextlib.suppress(OSError):  # another command is trimming too
        entries = [(x.stat(), x) for x in folder.glob("*-cache")]
        for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
            if (most := most - status.st_size) < 0:
                entry.unlink()


def _replace_unreadable(folder: Path) -> None:
    """JAX's warning names the program but not the entry. It then compiles, and writes anew."""
    show = warnings.showwarning

    def heed(message: Warning | str, *where: object) -> None:
        if not (found := _UNREADABLE.match(str(message))):
            return show(message, *where)  # pyright: ignore[reportArgumentType]
        for entry in folder.glob(f"{glob.escape(found[1])}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.showwarning = heed  # pyright: ignore[reportAttributeAccessIssue]
