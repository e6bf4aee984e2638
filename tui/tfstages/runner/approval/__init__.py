"""Turns a plan into a review, checks it, and gets it approved."""
