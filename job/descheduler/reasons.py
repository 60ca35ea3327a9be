"""Why something was or was not done, in a form that serves both people and programs."""

from typing import Self


class Reason(str):
    """A sentence for people, with a `code` that programs compare and count.

    It is a string, because plugins from other packages give and receive their reasons as plain strings.
    """

    __slots__ = ("code",)
    code: str

    def __new__(cls, code: str, text: str) -> Self:
        reason = super().__new__(cls, text)
        reason.code = code
        return reason


def as_reason(text: str, default_code: str) -> Reason:
    return text if isinstance(text, Reason) else Reason(default_code, text)
