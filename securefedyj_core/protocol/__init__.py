"""Sealed messages, a job, one party's course through it, and all parties in one process."""
