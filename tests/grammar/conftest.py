import os

import pytest
from grammar_tool import Tool, write_small_vocabulary


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The tool, over a few hundred awkward tokens."""
    folder = tmp_path_factory.mktemp("vocabulary")
    write_small_vocabulary(folder)
    return Tool(folder)


@pytest.fixture(scope="session")
def real():
    """The tool, over the test model's vocabulary."""
    if "TROUPE_TEST_MODEL" not in os.environ:
        pytest.skip("needs TROUPE_TEST_MODEL")
    return Tool(os.environ["TROUPE_TEST_MODEL"])
