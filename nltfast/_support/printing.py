"""Text that can be printed, whatever the encoding of standard output."""

import sys


def encodable(text: str) -> str:
    """With an escape for each character that standard output could not take."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
