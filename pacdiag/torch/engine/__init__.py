"""The machinery that runs any training method. It imports nothing else from ``pacdiag.torch``.

Start with `method`, which says what a method may change, and `loop`, which runs it.
"""
