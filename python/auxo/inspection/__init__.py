"""Describing a table before any fit."""

from auxo.inspection.describe import inspect

__all__ = ["inspect"]
