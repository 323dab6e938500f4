"""Units, errors, the kernel decorators and small numerical routines."""
