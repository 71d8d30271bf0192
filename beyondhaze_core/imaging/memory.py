"""Running out of memory, on any device."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Only CUDA's allocator has an error type of its own. The CPU's, MPS and the driver say it in words.
_WORDS = re.compile("out of memory|can't allocate memory|not enough memory|bad_alloc|Invalid buffer size")
ADVICE = "there is not enough memory: free some, scale the photo down, or use another device"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(_WORDS.search(str(error)))


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Replace an allocator's text with advice. The error's type is one that ComfyUI answers by unloading models."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise torch.OutOfMemoryError(ADVICE) from error
        raise
