"""Protobuf's text format, with no schema. Numbers and strings stay raw tokens, so reprinting rounds nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from sys import intern

from google.protobuf import text_encoding

from tensorwright.core import limits
from tensorwright.core.errors import FormatError

_GAP = r"\s*+(?:\#[^\n]*+\s*+)*+"
_STRING = r""""[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'"""
# One match is a whole field, or the start or end of a block or list. Only the items of a list lack a key.
_STEP = re.compile(
    rf"""{_GAP} (?:
        (?: (?P<key> [A-Za-z_]\w*+ | \[[\w./]++\] ) {_GAP} :?+ {_GAP} )?
        (?: (?P<token> [-+\w.]++ | (?:{_STRING}) (?:{_GAP} (?:{_STRING}))*+ ) | (?P<opener> [{{<\[] ) )
        | (?P<closer> [}}>\]] )
    ) (?: \s*+ [,;] )?+""",
    re.VERBOSE | re.ASCII,
)
_ODD_ESCAPE = re.compile(r"""(?:[^\\]++|\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?(?![0-7])|[abfnrtvxuU\\'"]))*+(\\.)""")
_CLOSERS = {"{": "}", "<": ">", "[": "]"}


class Message(list[tuple[str, "str | Message"]]):
    """(key, value) in the order written. A value is a raw token or a Message, and a list is its key repeated."""

    __slots__ = ()

    def tokens(self, key: str) -> list[str]:
        return [value for name, value in self if name == key and isinstance(value, str)]

    def token(self, key: str, default: str = "") -> str:
        return next(reversed(self.tokens(key)), default)

    def strings(self, key: str) -> list[str]:
        return [unquote(token) for token in self.tokens(key)]

    def string(self, key: str) -> str:
        return unquote(self.token(key, '""'))

    def children(self, key: str) -> list[Message]:
        return [value for name, value in self if name == key and isinstance(value, Message)]

    def child(self, key: str) -> Message:
        """The block under `key`; an empty one if there is none."""
        return next(reversed(self.children(key)), Message())


def parse(data: bytes, file: object) -> Message:
    limits.check_header(file, len(data), "text")
    text = data.decode("utf-8-sig", "surrogateescape")
    message, awaited, list_key = Message(), "", ""
    outer: list[tuple[Message, str, str]] = []
    position = 0
    while step := _STEP.match(text, position):
        key, token, opener, closer = step.groups()
        if closer:
            if closer != awaited:
                break
            message, awaited, list_key = outer.pop()
        elif bool(key) == bool(list_key):
            break
        elif token:
            message.append((intern(key or list_key), token))
        else:
            outer.append((message, awaited, list_key))
            limits.check_nesting(file, len(outer))
            awaited = _CLOSERS[opener]
            if opener == "[":
                list_key = key or ""
            else:
                block = Message()
                message.append((intern(key or list_key), block))
                message, list_key = block, ""
        position = step.end()
    _check_end(text, position, awaited, file)
    return message


def _check_end(text: str, position: int, awaited: str, file: object) -> None:
    gap = re.compile(_GAP).match(text, position)
    position = gap.end() if gap else position
    if position < len(text):
        line, found = text.count("\n", 0, position) + 1, text[position : position + 30].partition("\n")[0]
        raise FormatError(f"{file} is damaged or cut short: line {line:,} has {found!r} where a field should be")
    if awaited:
        raise FormatError(f"{file} is cut short: it ends where {awaited!r} should close a block")


def render(message: Message) -> bytes:
    """The layout of protobuf's own printer."""
    return "".join(_lines(message, "")).encode("utf-8", "surrogateescape")


def _lines(message: Message, indent: str) -> Iterator[str]:
    for key, value in message:
        if isinstance(value, str):
            yield f"{indent}{key}: {value}\n"
        else:
            yield f"{indent}{key} {{\n"
            yield from _lines(value, indent + "  ")
            yield f"{indent}}}\n"


def unescape(token: str) -> bytes:
    """The bytes of a string token, which may be several quoted pieces in a row."""
    pieces = [piece[1:-1] for piece in re.findall(rf"({_STRING})|\#[^\n]*", token) if piece]
    if not pieces:
        raise ValueError(f"{token[:30]} stands where a quoted string should be")
    if odd := next(filter(None, map(_ODD_ESCAPE.match, pieces)), None):
        raise ValueError(f"a string has {odd[1]}, which is no escape")
    return b"".join(map(text_encoding.CUnescape, pieces))


def unquote(token: str) -> str:
    """The text of a string token."""
    if token[0] == '"' and token.count('"') == 2 and token[-1] == '"' and "\\" not in token:
        return token[1:-1]
    return unescape(token).decode(errors="replace")


def quote(text: str | bytes) -> str:
    """The token for a string."""
    return f'"{text_encoding.CEscape(text.encode() if isinstance(text, str) else text, as_utf8=False)}"'


def number(token: str) -> int | float:
    """The value of a numeric token: 7, -0x1F, 1e-05, 1.5f, -inf."""
    if "." not in token and token != "-0":
        with suppress(ValueError):
            return int(token, 0)
    return float(token if token.lower().endswith("inf") else token.rstrip("fF"))


def truth(token: str) -> bool:
    return token in ("true", "True", "t", "1")
