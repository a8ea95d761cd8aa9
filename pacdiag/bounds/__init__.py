"""Certificates: statements about new data that hold with probability 1 - delta."""
