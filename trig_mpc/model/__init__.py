"""The online trigonometric ridge model."""
