"""Lets `tests/run` deal a part's tests out to several processes."""

import os


def pytest_collection_modifyitems(items):
    shard, count = map(int, os.environ.get("TEST_SHARD", "0/1").split("/"))
    # The slow ones are dealt first, so that each process gets its share of them.
    dealt = sorted(items, key=lambda item: item.get_closest_marker("slow") is None)[shard::count]
    items[:] = [item for item in items if item in dealt]
