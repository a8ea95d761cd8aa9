"""``diagnose``, ``compare`` and ``shift``, and their results as text and as JSON."""
