"""Benchmarks: outboxd beside a baseline, in one run, on real servers with durability on."""
