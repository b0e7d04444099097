"""Benchmarks of trig-mpc beside its peers. Run all of them with `python -m benchmarks`."""
