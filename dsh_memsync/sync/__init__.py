"""Moving the folder through git: the cycle and each of its steps."""
