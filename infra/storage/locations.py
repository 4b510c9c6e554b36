"""Moved."""

from securefedyj.infra.storage.folders import S3, LocalPath, Location
from securefedyj.infra.storage.s3 import s3_store

__all__ = ["S3", "LocalPath", "Location", "s3_store"]
