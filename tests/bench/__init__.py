"""Benchmarks: outboxd beside a baseline, in one run, on real servers with durability on.

A file in groups/ is a group. Its docstring says how it measures, and is printed under the table; `PLACE`
orders it; and `rows(bench)` yields its rows of the table. groups/drain.py is a short one.
"""
