"""``Predictions`` and its validation. Nothing here opens a file."""
