"""What ssdgate raises, and how its commands exit."""

from enum import IntEnum


class ExitCode(IntEnum):
    PASS = 0
    FAIL = 1
    MISUSE = 2
    INCONCLUSIVE = 3
    INTERNAL_ERROR = 4


class UsageError(Exception):
    """The request cannot be carried out as given. The message says how to mend it."""


class InternalError(Exception):
    """A defect in ssdgate. It says nothing about the release."""


class GateWarning(UserWarning):
    """A finding that warns, as pytest shows it."""


class CannotError(Exception):
    """One repair or export cannot be made. The message says what it would take."""
