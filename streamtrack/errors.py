"""The error that users are meant to read."""


class StreamtrackError(ValueError):
    """Input or surroundings that streamtrack cannot work with. The message gives cause and remedy."""
