import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", KERAS_BACKEND="torch")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cli():
    """Run the command as a user would, and check its exit status."""

    def run(*args, status=0, **options):
        command = [sys.executable, "-m", "tensorwright", *map(str, args)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
