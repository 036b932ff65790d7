"""Strings that Python and JSON allow, but that are not Unicode. Imports nothing heavy."""


def well_formed(text: str) -> str:
    """Half a surrogate pair, which is left when JavaScript cuts an emoji in two, becomes U+FFFD."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
