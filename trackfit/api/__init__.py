"""The public functions and result classes, which put the steps together."""
