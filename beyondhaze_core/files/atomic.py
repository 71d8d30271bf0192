"""Writes that leave either the old file or the whole new one.

A file is drafted in a hidden folder beside its place, which also catches the temporary files that libraries make.
The writer holds a lock in that folder. The system releases it when the process dies, which is how a later run tells
a killed run's draft from a live one.
"""

import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

_PREFIX = ".beyondhaze-draft-"
_LOCK = "lock"
_SECONDS_TO_LOCK = 60
# What taking a lock raises when it is held, or when the file system has no locks.
_NO_LOCK = (OSError, NotImplementedError)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the suffix of ``path``, which replaces it once the block ends without an error."""
    with _draft_for(path) as draft:
        usual_mode = draft.stat().st_mode
        yield draft
        # safetensors swaps in a private file of its own, which another user's ComfyUI could not read.
        draft.chmod(usual_mode)
        draft.replace(path)


@contextmanager
def creating(path: Path) -> Iterator[Path]:
    """As `replacing`, but raises FileExistsError if ``path`` exists by the end, even if another run just made it."""
    with _draft_for(path) as draft:
        yield draft
        try:
            path.hardlink_to(draft)  # Unlike a rename, this checks and creates in one step.
        except OSError:
            if path.exists():
                raise FileExistsError(f"{path} exists") from None
            draft.rename(path)  # Memory cards and some network shares have no hard links.


def clear_drafts(folder: Path) -> None:
    """Remove what killed runs left in ``folder``."""
    for drafts in folder.glob(f"{_PREFIX}*"):
        if re.fullmatch("[0-9a-f]{32}", drafts.name.removeprefix(_PREFIX)) and not drafts.is_symlink():
            with suppress(*_NO_LOCK):
                # A writer makes its folder, then locks it, then starts the draft. Until then, only age tells.
                started = any(path.name != _LOCK for path in drafts.iterdir())
                if started or time.time() - drafts.stat().st_mtime > _SECONDS_TO_LOCK:
                    with FileLock(drafts / _LOCK, timeout=0):
                        pass
                    shutil.rmtree(drafts)


_clear_drafts_once = cache(clear_drafts)


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    _clear_drafts_once(path.parent.absolute())
    drafts = path.with_name(_PREFIX + uuid.uuid4().hex)
    drafts.mkdir(parents=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, drafts, ignore_errors=True)
        with suppress(*_NO_LOCK):
            stack.enter_context(FileLock(drafts / _LOCK, timeout=0))
        draft = drafts / f"draft{path.suffix}"
        draft.touch()
        yield draft
