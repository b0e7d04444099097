"""Every formula of the theory, as pure functions of numbers and arrays."""
