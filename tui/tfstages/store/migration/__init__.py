"""Brings what earlier releases stored to the current format, as far as that needs neither a passphrase nor an engine.

A deployment's key comes from its backend, so `store/new_key.py` moves its records once its root is opened.
"""
