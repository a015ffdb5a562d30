import os
import sys
from pathlib import Path

import pytest

# The servers and routes of the end-to-end tests serve here too.
sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"

from harness import Server  # noqa: E402


@pytest.fixture(scope="session")
def exposition():
    """/metrics of a server that has had no request."""
    with Server.scripted() as server:
        return server.get("/metrics").body.decode()
