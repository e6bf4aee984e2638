"""Keeps excluded changes, and what has to wait for them, out of the plans of `plan`, `apply` and `retry`.

Terraform has no option to exclude a resource, so on both engines this is done with targets. `survey` finds what is
pending in a root, `waiting` and `other_roots` decide what stays so, `targets` leaves that out of a request, and
`plans` makes the plan and checks it.
"""
