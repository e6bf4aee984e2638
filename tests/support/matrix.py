"""Which engine a test runs on when the whole matrix would take too long."""

import re
import zlib
from collections import defaultdict

TAKING_TURNS = ("terraform", "tofu")


def off_turn(items):
    """The engines take turns over a test's variants, and the test's name decides which begins."""
    variants, left_out = defaultdict(list), []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        engine = parameters.get("stack") or parameters.get("lab")
        if engine not in TAKING_TURNS or item.get_closest_marker("both_engines"):
            continue
        seen, variant = variants[item.function], re.sub("|".join(TAKING_TURNS), "", item.name)
        if variant not in seen:
            seen.append(variant)
        if engine != TAKING_TURNS[(zlib.crc32(item.originalname.encode()) + seen.index(variant)) % 2]:
            left_out.append(item)
    return left_out
