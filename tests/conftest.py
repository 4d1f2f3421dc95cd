import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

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


@pytest.fixture(scope="session")
def interpreter():
    """Another Python with some packages, for frameworks that cannot share ours. Built once and kept."""

    def build(version, *requirements):
        name = re.sub(r"[^\w.]+", "-", " ".join([version, *requirements]))
        folder = Path(__file__).parents[1] / ".venv-external" / name
        python = folder / "bin/python"
        if not (folder / "ready").exists():
            base = next(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), shutil.which(f"python{version}"))
            if base is None:
                pytest.skip(f"Python {version} is not installed")
            subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "--upgrade", "pip"], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
            (folder / "ready").touch()
        return python

    return build
