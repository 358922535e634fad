"""Data and settings that the tests share."""

import random

from hypothesis import settings

MIB = 1 << 20
quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)


def text(size):
    return random.Random(size).randbytes(size)
