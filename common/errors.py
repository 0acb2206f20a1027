"""The error that a user can mend."""


class UserError(ValueError):
    """Bad input or a bad setting. The message names the file, the cause and the cure; scripts show it alone."""
