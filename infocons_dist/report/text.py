"""Users' names and labels as text that is safe to show."""


def printable(text: str) -> str:
    """The text with escapes for control characters, and for the bytes of a file name that are not text."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("ch", "s")) else "s")
