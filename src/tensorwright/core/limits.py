"""How much a file may claim. Each limit is far above real files; past it we refuse before allocating."""

from tensorwright.core.errors import FormatError

HEADER_BYTES = 1 << 30  # anything parsed whole: a JSON header, a pickle, an XML or text graph
NESTING = 200  # graphs inside graphs, groups inside groups
NAME_LENGTH = 4096  # of a name that is joined from the keys above a tensor
RANK = 64  # NumPy's own limit
EXPANSION_RATIO = 2000  # deflate cannot pass 1032 to 1
EXPANSION_BYTES = 4 << 30  # any ratio is allowed up to this size: broadcast, sparse and filled tensors


def check_header(file: object, size: int, what: str = "header") -> None:
    if size > HEADER_BYTES:
        raise FormatError(f"{file}: its {what} claims {size:,} bytes, and the limit is {HEADER_BYTES:,}")


def check_nesting(file: object, depth: int) -> None:
    if depth > NESTING:
        raise FormatError(f"{file} is nested more than {NESTING} levels deep, which is the limit")


def check_name(file: object, length: int) -> None:
    if length > NAME_LENGTH:
        raise FormatError(
            f"{file} has keys so long or so deeply nested that a name passes the limit of {NAME_LENGTH:,} characters"
        )


def check_expansion(what: object, stored: int, expanded: int) -> None:
    if expanded > max(EXPANSION_BYTES, EXPANSION_RATIO * stored):
        raise FormatError(
            f"{what} would expand from {stored:,} stored bytes to {expanded:,}; "
            f"past {EXPANSION_BYTES >> 30} GiB the limit is {EXPANSION_RATIO} to 1"
        )
