"""Running two models, or one on two runtimes, and finding the node at which they part."""

from tensorwright.verification.job import verify as verify
from tensorwright.verification.results import Verification as Verification
