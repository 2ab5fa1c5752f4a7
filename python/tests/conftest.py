import pytest
from support import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    for process in site.processes:
        process.kill()
