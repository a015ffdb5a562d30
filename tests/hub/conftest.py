import pytest
from mock_hub import MockHub
from puller import NEEDED, UNNEEDED, Puller


@pytest.fixture
def make_hub():
    hubs = []

    def make(tls=None):
        hubs.append(MockHub(tls))
        hubs[-1].publish(NEEDED | UNNEEDED)
        return hubs[-1]

    yield make
    for hub in hubs:
        hub.close()


@pytest.fixture
def hub(make_hub):
    return make_hub()


@pytest.fixture
def troupe(tmp_path, hub):
    home = tmp_path / "home"
    home.mkdir()
    return Puller(home, hub.url)
