"""Priors: models that remove veil and glow, and invent nothing."""
