"""The few ways a job can fail. Each message says where, what was expected, what was found and what to do."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class TensorwrightError(Exception):
    """The job could not be done."""


class FormatError(TensorwrightError):
    """A file is missing, damaged, past a limit, or not a model."""


class RequestError(TensorwrightError):
    """The files are sound, but what was asked of them is impossible or ambiguous."""


class MissingExtraError(TensorwrightError):
    """The job needs an optional package."""


# h5py reports a damaged index as a RuntimeError.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, RuntimeError, struct.error)


@contextmanager
def parsing(file: object) -> Iterator[None]:
    """Turn whatever a parser trips over into an error that names the file, keeping the cause."""
    try:
        yield
    except RecursionError as error:
        raise FormatError(f"{file} is nested more deeply than any real model") from error
    except OSError as error:
        raise FormatError(f"{error.filename or file} cannot be read: {error.strerror or error}") from error
    except _MALFORMED as error:
        raise FormatError(f"{file} is damaged or cut short ({type(error).__name__}: {error})") from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}, which is not installed: pip install "tensorwright[{extra}]"'
        ) from error
