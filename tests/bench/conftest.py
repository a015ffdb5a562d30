import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from mock_servers import MockServer

sys.path.append(str(Path(__file__).parents[1] / "e2e"))  # For harness.py.


@pytest.fixture
def make_mock():
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(MockServer(**settings))


@pytest.fixture
def mock(make_mock):
    return make_mock()
