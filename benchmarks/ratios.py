"""Runs tfstages and a script in turns, and prints how their times compare."""

import statistics
from collections.abc import Callable
from itertools import cycle, islice

SIDES = ("script", "tfstages")


def compare(one_round: Callable[[str], dict[str, float]], count: int) -> None:
    """`one_round` gives one side's seconds for each scenario. The ratio is the median of each round's own."""
    orders = islice(cycle([SIDES, SIDES[::-1]]), count)  # so that neither always finds the caches warm
    rounds = [{side: one_round(side) for side in order} for order in orders]
    for scenario in rounds[0]["script"]:
        script, ours = ([taken[side][scenario] for taken in rounds] for side in SIDES)
        ratios = [mine / theirs for mine, theirs in zip(ours, script, strict=True)]
        print(
            f"{scenario:<20} script {statistics.median(script):5.2f} s   tfstages {statistics.median(ours):5.2f} s   "
            f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )
