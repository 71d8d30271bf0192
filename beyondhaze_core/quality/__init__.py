"""Image quality: `score`, and the measures behind it."""

from .scoring import load_metric, score

__all__ = ["load_metric", "score"]
