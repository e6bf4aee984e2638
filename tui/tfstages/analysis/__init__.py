"""Reads a root module, without an engine, to find where one apply is not enough."""
