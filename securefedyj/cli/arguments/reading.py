"""Moved."""

from securefedyj.cli.terms import reading_for

__all__ = ["reading_for"]
