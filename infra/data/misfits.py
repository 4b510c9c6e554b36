"""What a center should hear before a fit."""

from securefedyj.infra.data.checking import markers_not_stored as misfits

__all__ = ["misfits"]
