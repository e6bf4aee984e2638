"""Exchanges this machine's records with the team's, in a bucket or a folder.

Commands go on reading and writing `.tfstages/`. `location` opens the shared store, `mirror` knows what has been
exchanged, `download` and `upload` exchange it, `lease` lets one run at a time write, and `team` is what a job uses.
"""
