"""Tubes around a plan, and the margins that they take from its limits."""
