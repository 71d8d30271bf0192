"""Writes that leave either the old file or the whole new one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``path``, which replaces it once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        draft.touch()
        usual_mode = draft.stat().st_mode
        yield draft
        # safetensors swaps in a private file of its own, which another user's ComfyUI could not read.
        draft.chmod(usual_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
