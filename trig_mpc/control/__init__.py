"""The only layer that knows do-mpc."""
