"""The pool that batches environments, and the serial, process and Ray transports under it."""
