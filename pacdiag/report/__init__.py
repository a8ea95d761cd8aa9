"""``diagnose`` and its ``Report``, as text and as JSON."""
