"""Which engine an end-to-end test runs on."""

import zlib

ENGINES = ("terraform", "tofu")


def engine_for(item):
    """Returns the engine that --engine names. Otherwise the engines take turns, by the test's name and variant."""
    variant = sum(item.callspec.indices.values()) if hasattr(item, "callspec") else 0
    return item.config.getoption("engine") or ENGINES[(zlib.crc32(item.originalname.encode()) + variant) % 2]
