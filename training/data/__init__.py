"""Photos and pairs on disk, and random views of them."""
