"""The generators behind the Checkpoint Generator node, on ComfyUI's own models and sampler."""
