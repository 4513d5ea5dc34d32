"""Errors that users are meant to read."""

from importlib.util import find_spec


class StreamtrackError(ValueError):
    """Input or surroundings that streamtrack cannot work with. The message gives cause and remedy."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise StreamtrackError(
            f'This needs {", ".join(missing)}. In the streamtrack checkout, run: pip install ".[{extra}]"'
        )
