"""The one exception that users are meant to see."""


class LinkstreamError(Exception):
    """A mistake in the input, the settings or the environment. The command line prints it without a traceback."""
