"""Showing names that came from a file."""


def printable(text: str) -> str:
    """Return a user's text as one line that cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
