"""A run of bytes that can be read at any offset, from any thread."""

from abc import ABC, abstractmethod

from tensorwright.core.errors import FormatError


class Source(ABC):
    name: str  # for messages: a path, or a path and a member
    size: int
    sequential = False  # True where reading out of order is slow, as in a deflated member

    @abstractmethod
    def read_into(self, offset: int, out: memoryview) -> None:
        """Fill `out`, a flat view of bytes, from a range that the caller has checked."""

    def verify(self) -> None:  # noqa: B027 - most sources have nothing to check
        """Raise FormatError if what was read cannot be trusted: a wrong checksum, a file that changed."""

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        size = self.size - offset if size is None else size
        self.check_range(offset, size)
        buffer = bytearray(size)
        self.read_into(offset, memoryview(buffer))
        return bytes(buffer)

    def check_range(self, offset: int, size: int, what: str = "its content") -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError(
                f"{self.name} is cut short or damaged: {what} needs bytes {offset:,} to {offset + size:,}, "
                f"and there are {self.size:,}"
            )
