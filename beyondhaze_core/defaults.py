"""Default settings and limits, importable without torch so that ``--help`` answers at once."""

GENERATIVE_LEVEL = 0.75
BRIGHTNESS = 0.5
MAX_STRENGTH = 1.5
MAX_VEIL = 1.5
PAPER_SEVERITY = 0.98
MAX_SEVERITY = 0.995
MAP_METHODS = ("difference", "attention")
