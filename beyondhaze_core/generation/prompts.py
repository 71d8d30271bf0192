"""The prompts of BeyondHaze, appendix C.2.3."""

INITIAL_DEHAZING = "A dehazed image with slight degradation."
DETAIL_ENHANCEMENT = "A high-resolution, dehazed image with slight degradation."
BACKGROUND_SYNTHESIS = "An image with no degradation, generation."
LOW = "A dehazed image with slight degradation"
HIGH = "A high-resolution, dehazed image with no degradation, generation"
