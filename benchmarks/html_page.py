"""Time the HTML report for 10 members, 10,000 examples and 100 classes, and weigh it.

The time includes the diagnosis and importing matplotlib. A missed target gives the exit status 1.
"""

import sys
import time

from scoring_pass import make_block

import pacdiag

block = make_block(10, 10_000, 100)
start = time.perf_counter()
megabytes = len(pacdiag.diagnose(*block).to_html().encode()) / 1e6
seconds = time.perf_counter() - start
print(f"{seconds:.1f} s (target 10), {megabytes:.2f} MB (target 3)")
sys.exit(int(seconds > 10 or megabytes > 3))
