"""The long trials: `make faults`, or `make faults TRIALS="killed_workers or full_disk"` for some of them."""

import os
import shutil

import pytest

# Imported for its effect: dummy S3 credentials, and an endpoint on loopback.
from tests.conftest import pytest_configure  # noqa: F401


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture
def root():
    if os.geteuid() or not shutil.which("ip"):
        pytest.fail("Mounts and network namespaces need root on Linux, and iproute2.")
