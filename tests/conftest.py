"""What every part's process needs: its share of the tests, and children that a hangup reaches."""

import os
import signal


def pytest_configure():
    # Under nohup, commands would inherit the ignored signal. A handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_modifyitems(items):
    shard, count = map(int, os.environ.get("TEST_SHARD", "0/1").split("/"))
    # The slow ones are dealt first, so that each process gets its share of them.
    dealt = sorted(items, key=lambda item: item.get_closest_marker("slow") is None)[shard::count]
    items[:] = [item for item in items if item in dealt]
