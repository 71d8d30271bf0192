"""The prompts of BeyondHaze, appendix C.2.3."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

INITIAL_DEHAZING = "A dehazed image with slight degradation."
DETAIL_ENHANCEMENT = "A high-resolution, dehazed image with slight degradation."
BACKGROUND_SYNTHESIS = "An image with no degradation, generation."
LOW = "A dehazed image with slight degradation"
HIGH = "A high-resolution, dehazed image with no degradation, generation"
WORDS = ("a", "an", "image", "with", "dehazed", "high-resolution", "slight", "no", "degradation", "generation")


def words_in(texts: Sequence[str]) -> Tensor:
    """``[len(texts), len(WORDS)]``, 1 for each word that a text has: all that a model with no text encoder reads."""
    return torch.tensor([[float(word in re.findall(r"[a-z-]+", text.lower())) for word in WORDS] for text in texts])
