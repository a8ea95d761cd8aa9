"""Certificates: statements about new data that hold with probability 1 - delta.

A `Bound` answers a `Request` about a `BoundedLoss`. `registry` lists every bound, and `certify`
checks a call against what each of them allows.
"""
