"""The only layer that knows do-mpc."""

import warnings

# On import, do-mpc lists the optional parts that it lacks. None of them is used here.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    import do_mpc  # noqa: F401
