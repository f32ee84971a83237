import pytest
from site_under_test import Site


@pytest.fixture
def c(tmp_path):
    site = Site(tmp_path)
    try:
        yield site.up()
    finally:
        for host in site.daemons:
            print(f"--- {host}", *site.log(host).splitlines()[-150:], sep="\n")
        site.close()
