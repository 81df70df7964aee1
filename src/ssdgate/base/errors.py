"""Exceptions and exit codes."""

from enum import IntEnum


class ExitCode(IntEnum):
    PASS = 0
    FAIL = 1
    MISUSE = 2
    INCONCLUSIVE = 3
    INTERNAL_ERROR = 4


class UsageError(Exception):
    """The request cannot be carried out as given. The message says how to correct it."""


class InternalError(Exception):
    """A defect in ssdgate. It says nothing about the release."""


class GateWarning(UserWarning):
    """The warning category under which pytest shows a finding whose outcome is `warn`."""


class CannotError(Exception):
    """One repair or export is not possible. The message says what it would need."""
