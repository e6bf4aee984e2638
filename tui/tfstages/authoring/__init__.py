"""Helps to write a stages file, from the static analysis.

`suggest` turns a root's hazards into stages, and `check` compares them with an existing stages file. `suggest_graph`
and `check_graph` do the same between roots, from the states that each keeps and reads.
"""
