"""Letting a painting into a faithful result, as far as the photo cannot contradict it. docs/merge.md has the method."""
