"""Turns journal events into what people read: the board, reviews, summaries and reports. It does no I/O."""
