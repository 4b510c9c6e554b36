"""Moved."""

from securefedyj.infra.site.probes import advice, advice_on_size

__all__ = ["advice", "advice_on_size"]
