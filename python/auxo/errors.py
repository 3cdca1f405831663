"""The failures that users are told about in one message, without a traceback."""


class AuxoError(Exception):
    """Something outside the input went wrong: the toolchain, the disk, or a Stan process."""

    exit_status = 1


class InputError(AuxoError, ValueError):
    """The input cannot be used. The message names the file, column, row or flag."""

    exit_status = 2
