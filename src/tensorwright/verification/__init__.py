"""Running two models, or one on two runtimes, and finding the node at which they part."""

from tensorwright.core.errors import require

require("onnx", "onnx")

from tensorwright.verification.job import verify  # noqa: E402
from tensorwright.verification.results import Verification  # noqa: E402

__all__ = ["Verification", "verify"]
