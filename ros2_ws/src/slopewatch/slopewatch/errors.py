"""The error that users are meant to see."""


class SlopewatchError(Exception):
    """Bad input or surroundings. The message names the cause and, where known, the fix."""
