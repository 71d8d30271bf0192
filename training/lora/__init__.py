"""BeyondHaze's tuning recipe, and an adapter for each kind of model that it tunes."""
