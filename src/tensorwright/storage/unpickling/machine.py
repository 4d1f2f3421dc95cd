"""The pickle machine, with every opcode that would run code replaced by one that takes a note.

The standard library's cannot be made safe by `find_class` alone: it sizes its memo by whatever index the file gives,
and hashes whatever keys. Here each opcode takes time and memory in proportion to its own bytes.
"""

import codecs
import io
import pickle
from collections.abc import Callable
from struct import unpack
from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.storage.sources import Part, stream
from tensorwright.storage.unpickling.records import Blob, Global, Key, Record

_LONG_RUN = 1 << 12  # bytes; anything longer stays in the file
_LONGEST_NAME = 1000
_LONGEST_INTEGER = 32  # bytes; arithmetic on longer ones is slow, and printing them can fail
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


def _no_storages(identity: object) -> object:
    return Record("persistent", (identity,))


def load(
    source: Source, file: io.BufferedReader | None = None, persistent: Callable[[Any], object] = _no_storages
) -> Any:
    """The pickle at the position of `file`, a stream of `source`, which is left at the pickle's end."""
    file = file or stream(source)
    try:
        return _Machine(source, file, persistent).run()
    except (LookupError, ValueError, TypeError, EOFError) as error:
        if file.tell() >= source.size:
            raise FormatError(f"{source.name} is cut short: it ends inside a pickle") from error
        reason = "an opcode lacks its operands" if isinstance(error, LookupError) else error
        raise FormatError(f"{source.name} is damaged: near byte {file.tell():,} of its pickle, {reason}") from error


class _Machine:
    def __init__(self, source: Source, file: io.BufferedReader, persistent: Callable[[Any], object]) -> None:
        self.source, self.file, self.persistent = source, file, persistent
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def run(self) -> Any:
        read, stack, memo, push, number = self.file.read, self.stack, self.memo, self.stack.append, int.from_bytes
        while True:
            # Most of a state dict is these few opcodes, and a call for each would double the time.
            code = read(1)
            if code == b"r":  # LONG_BINPUT
                memo[number(read(4), "little")] = stack[-1]
            elif code == b"h":  # BINGET
                push(memo[read(1)[0]])
            elif code == b"K":  # BININT1
                push(read(1)[0])
            elif code == b"(":  # MARK
                self.marks.append(len(stack))
            elif code in _MAKERS:
                push(_MAKERS[code](self))
            elif code in _ACTIONS:
                _ACTIONS[code](self)
            elif code == pickle.STOP:
                return stack.pop()
            else:
                raise ValueError(f"{code!r} is no opcode")

    def number(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.file.read(size), "little", signed=signed)

    def line(self) -> bytes:
        line = self.file.readline()
        if not line.endswith(b"\n"):
            raise EOFError("a line does not end")
        return line.removesuffix(b"\n").removesuffix(b"\r")

    def run_of(self, size: int, is_text: bool = False) -> Any:
        if size >= _LONG_RUN:
            offset = self.file.tell()
            blob = Blob(Part(self.source, offset, size), is_text)
            self.file.seek(offset + size)
            return blob
        data = self.file.read(size)
        return data.decode("utf-8", "backslashreplace") if is_text else data

    def long(self, size: int) -> object:
        data = self.run_of(size)
        return int.from_bytes(data, "little", signed=True) if size <= _LONGEST_INTEGER else Record("builtins.int")

    def decimal(self) -> object:
        digits = self.line().removesuffix(b"L")
        if digits in (b"00", b"01"):
            return digits == b"01"
        return int(digits) if len(digits) <= 2 * _LONGEST_INTEGER else Record("builtins.int")

    def index(self) -> int:
        return int(self.line()) & 0xFFFFFFFF

    def take(self, count: int) -> list[Any]:
        if not 0 <= count <= len(self.stack):
            raise IndexError
        start = len(self.stack) - count
        taken = self.stack[start:]
        del self.stack[start:]
        return taken

    def marked(self) -> list[Any]:
        return self.take(len(self.stack) - self.marks.pop())

    def pop(self) -> None:
        (self.marks if self.marks and self.marks[-1] == len(self.stack) else self.stack).pop()

    def reduce(self) -> Record:
        args = self.stack.pop()
        return _call(self.stack.pop(), args)

    def instantiate(self) -> Record:
        callee, *args = self.marked()
        return _call(callee, tuple(args))

    def new_with_keywords(self) -> Record:
        callee, args, keywords = self.take(3)
        record = _call(callee, args)
        record.state = keywords
        return record

    def build(self) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], Record):
            raise ValueError("it sets the state of something that it did not make")
        self.stack[-1].state = state

    def extend(self, items: list[Any]) -> None:
        target = self.stack[-1]
        if isinstance(target, Record):
            target.items = target.items or []
            target = target.items
        if not isinstance(target, list):
            raise ValueError("it appends to something that is not a list")
        target.extend(items)

    def update(self, parts: list[Any]) -> None:
        target = self.stack[-1]
        if isinstance(target, Record):
            target.entries = target.entries or {}
            target = target.entries
        if not isinstance(target, dict):
            raise ValueError("it sets an entry of something that is not a dict")
        target.update(_entries(parts))

    def remember(self, index: int) -> None:
        self.memo[index] = self.stack[-1]


def _entries(parts: list[Any]) -> dict[Any, Any]:
    return {key if type(key) is str else Key(key): value for key, value in zip(parts[::2], parts[1::2], strict=True)}


def _call(callee: object, args: object) -> Record:
    if type(args) is not tuple:
        raise ValueError("the arguments of a call are not a tuple")
    if not isinstance(callee, Global):
        return Record("?", args)
    if callee.name == "copyreg._reconstructor" and args and isinstance(args[0], Global):  # before protocol 2
        return Record(args[0].name, args[2:3])
    if callee.name == "collections.OrderedDict" and args and type(args[0]) is list:  # Python 2 passed it pairs
        entries = _entries([part for key, value in args[0] for part in (key, value)])
        args[0].clear()  # or one long list could be copied any number of times
        return Record(callee.name, entries=entries)
    return Record(callee.name, args)


def _global(module: object, name: object) -> Global:
    if not isinstance(module, str) or not isinstance(name, str) or len(module) + len(name) > _LONGEST_NAME:
        raise ValueError("it imports something that is not a name")
    return Global(f"{_RENAMED.get(module, module)}.{name}".replace("numpy.core.", "numpy._core."))


def _old_string(data: object) -> object:
    """Python 2 had one type for names and for an array's bytes. Encoding the text gives the bytes back."""
    try:
        return data.decode() if isinstance(data, bytes) else data
    except UnicodeDecodeError:
        return data


def _unquoted(line: bytes) -> bytes:
    return line[1:-1].decode("unicode_escape").encode("latin-1")


def _whole_characters(text: str) -> str:
    """Lone surrogates cannot be printed or written."""
    return text.encode("utf-8", "backslashreplace").decode()


# Opcodes that push a value.
_MAKERS: dict[bytes, Callable[[_Machine], object]] = {
    pickle.NONE: lambda m: None,
    pickle.NEWTRUE: lambda m: True,
    pickle.NEWFALSE: lambda m: False,
    pickle.INT: _Machine.decimal,
    pickle.LONG: _Machine.decimal,
    pickle.BININT: lambda m: m.number(4, signed=True),
    pickle.BININT2: lambda m: m.number(2),
    pickle.LONG1: lambda m: m.long(m.number(1)),
    pickle.LONG4: lambda m: m.long(m.number(4)),
    pickle.FLOAT: lambda m: float(m.line()),
    pickle.BINFLOAT: lambda m: unpack(">d", m.file.read(8).ljust(8))[0],
    pickle.STRING: lambda m: _old_string(_unquoted(m.line())),
    pickle.BINSTRING: lambda m: _old_string(m.run_of(m.number(4))),
    pickle.SHORT_BINSTRING: lambda m: _old_string(m.run_of(m.number(1))),
    pickle.UNICODE: lambda m: _whole_characters(codecs.decode(m.line(), "raw-unicode-escape")),
    pickle.SHORT_BINUNICODE: lambda m: m.run_of(m.number(1), is_text=True),
    pickle.BINUNICODE: lambda m: m.run_of(m.number(4), is_text=True),
    pickle.BINUNICODE8: lambda m: m.run_of(m.number(8), is_text=True),
    pickle.SHORT_BINBYTES: lambda m: m.run_of(m.number(1)),
    pickle.BINBYTES: lambda m: m.run_of(m.number(4)),
    pickle.BINBYTES8: lambda m: m.run_of(m.number(8)),
    pickle.BYTEARRAY8: lambda m: m.run_of(m.number(8)),
    pickle.EMPTY_TUPLE: lambda m: (),
    pickle.TUPLE1: lambda m: (m.stack.pop(),),
    pickle.TUPLE2: lambda m: tuple(m.take(2)),
    pickle.TUPLE3: lambda m: tuple(m.take(3)),
    pickle.TUPLE: lambda m: tuple(m.marked()),
    pickle.EMPTY_LIST: lambda m: [],
    pickle.LIST: _Machine.marked,
    pickle.EMPTY_SET: lambda m: [],  # sets are lists here, so that nothing is hashed
    pickle.FROZENSET: _Machine.marked,
    pickle.EMPTY_DICT: lambda m: {},
    pickle.DICT: lambda m: _entries(m.marked()),
    pickle.DUP: lambda m: m.stack[-1],
    pickle.GET: lambda m: m.memo[m.index()],
    pickle.LONG_BINGET: lambda m: m.memo[m.number(4)],
    pickle.GLOBAL: lambda m: _global(m.line().decode(), m.line().decode()),
    pickle.STACK_GLOBAL: lambda m: _global(*m.take(2)),
    pickle.EXT1: lambda m: Global(f"extension {m.number(1)}"),
    pickle.EXT2: lambda m: Global(f"extension {m.number(2)}"),
    pickle.EXT4: lambda m: Global(f"extension {m.number(4)}"),
    pickle.REDUCE: _Machine.reduce,
    pickle.NEWOBJ: _Machine.reduce,
    pickle.NEWOBJ_EX: _Machine.new_with_keywords,
    pickle.OBJ: _Machine.instantiate,
    pickle.INST: lambda m: _call(_global(m.line().decode(), m.line().decode()), tuple(m.marked())),
    pickle.PERSID: lambda m: m.persistent(m.line().decode()),
    pickle.BINPERSID: lambda m: m.persistent(m.stack.pop()),
}
_ACTIONS: dict[bytes, Callable[[_Machine], object]] = {
    pickle.PROTO: lambda m: m.number(1),
    pickle.FRAME: lambda m: m.number(8),
    pickle.READONLY_BUFFER: lambda m: None,
    pickle.POP: _Machine.pop,
    pickle.POP_MARK: _Machine.marked,
    pickle.PUT: lambda m: m.remember(m.index()),
    pickle.BINPUT: lambda m: m.remember(m.number(1)),
    pickle.MEMOIZE: lambda m: m.remember(len(m.memo)),
    pickle.BUILD: _Machine.build,
    pickle.APPEND: lambda m: m.extend(m.take(1)),
    pickle.APPENDS: lambda m: m.extend(m.marked()),
    pickle.ADDITEMS: lambda m: m.extend(m.marked()),
    pickle.SETITEM: lambda m: m.update(m.take(2)),
    pickle.SETITEMS: lambda m: m.update(m.marked()),
}
