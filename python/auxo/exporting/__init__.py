"""The Stan programs as single files, with their inputs, for use without Python."""

from auxo.exporting.programs import export

__all__ = ["export"]
