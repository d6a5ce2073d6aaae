"""The errors that reach users. Each message says what is wrong and what to do."""


class Error(Exception):
    """Anything that pqtestbed reports without a traceback."""

    exit_status = 1


class InputError(Error):
    """The user's file or arguments are wrong. A message about a file starts with `file:line:`."""

    exit_status = 2


class HostError(Error):
    """This machine cannot do what was asked."""


class UnsupportedError(Error):
    """One suite cannot work. The rest of a run goes on without it."""
