"""Tells a key that answers the review on screen from one that was meant for the review before it."""

import math
from collections.abc import Callable, Hashable

# Longer than a double tap, and than the delay before a held key starts to repeat.
PAUSE_SECONDS = 1.0
PROBE = "\x1b[6n"  # asks the terminal where its cursor is

WHY_KEYS_CHANGE = "A repeated key could arrive late, so each review has its own."
_LATER_KEYS = "23456789"


class Freshness:
    """Whether a key counts. It must come after a pause, and after the terminal has shown the review.

    No pause covers a link that stalls. So a probe follows each review to the terminal, whose reply comes back in line
    with the keys: all that arrives before it was typed before the review could be seen. For a terminal that has never
    replied, there is only the pause. Where a reply proves nothing, no review is approved by the key of the one before.
    """

    def __init__(self, *, changes_keys: Callable[[], bool] = lambda: False) -> None:
        self._changes_keys = changes_keys
        self._shown: dict[Hashable, dict[int, str]] = {}  # each job's reviews, with their keys
        self._disturbed_at = -math.inf
        self._probed_at = math.inf
        self._owed = 0  # replies
        self._replies = False

    def key_for(self, job: Hashable, review: int) -> str:
        """Returns the key that approves a review which is about to be shown: `y`, or else a digit."""
        if review not in (shown := self._shown.setdefault(job, {})):
            changes = shown and self._changes_keys()
            shown[review] = _LATER_KEYS[(len(shown) - 1) % len(_LATER_KEYS)] if changes else "y"
        return shown[review]

    def disturb(self, at: float) -> None:
        """Starts the pause again, because a review has closed or a key has come too soon."""
        self._disturbed_at = max(at, self._disturbed_at)

    def probed(self, at: float) -> None:
        """Notes that a probe follows a new review. Those that are sent again, in case one was lost, are not noted."""
        self._owed, self._probed_at = self._owed + 1, at

    def replied(self, at: float) -> None:
        """Notes the terminal's reply to a probe."""
        if self._owed and at - self._probed_at > PAUSE_SECONDS / 2:
            self.disturb(at)  # The review has only just appeared, under fingers that may still be moving.
        self._owed, self._replies = max(0, self._owed - 1), True

    @property
    def awaits_reply(self) -> bool:
        """Whether the review may still be on its way to the terminal."""
        return self._replies and self._owed > 0

    def is_quiet(self, at: float) -> bool:
        """Whether the pause is over."""
        return at - self._disturbed_at >= PAUSE_SECONDS

    def is_fresh(self, at: float) -> bool:
        """Whether a key that arrives now counts."""
        return self.is_quiet(at) and not self.awaits_reply
