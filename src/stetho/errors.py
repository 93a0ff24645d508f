"""The errors that users see as one line, without a traceback."""


class StethoError(Exception):
    """A problem whose message names the place, the cause and the way out."""


class InputError(StethoError, ValueError):
    """A recording, dataset or model cannot be processed."""


class UsageError(StethoError, ValueError):
    """The request itself is wrong: an unknown recipe, a bad setting, a missing extra."""
