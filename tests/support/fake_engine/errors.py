"""The errors that the fake reports, in the real engines' words."""

from tfstages.terraform.state import quoted


class Problem(Exception):
    """An error that a real engine would report as a diagnostic."""

    def __init__(self, summary, detail="", address=None, place=None):
        super().__init__(summary)
        self.summary, self.detail, self.address, self.place = summary, detail, address, place


def unsupported(what):
    """Returns the error for something that a real engine may accept, but the fake does not know."""
    return NotImplementedError(f"The fake engine does not support {what}.")


def lock_is_held(holder, backend):
    cause = "resource temporarily unavailable"
    if backend == "http":
        cause = f"HTTP remote state already locked: ID={holder}"
    return Problem(
        "Error acquiring the state lock",
        f"Error message: {cause}\nLock Info:\n  ID:        {holder}\n  Path:      terraform.tfstate\n"
        "  Operation: OperationTypeApply\n  Who:       someone@elsewhere\n  Version:   1.15.0\n"
        "  Created:   2025-01-01 00:00:00.000000000 +0000 UTC\n  Info:      \n\n\n"
        "Terraform acquires a state lock to protect the state from being written\nby multiple users at the same time.",
    )


def state_not_saved():
    return [
        Problem("Failed to save state", "Error saving state: HTTP error: 500"),
        Problem(
            "Failed to persist state to backend",
            "The error shown above has prevented Terraform from writing the updated state to the configured backend. "
            'To allow for recovery, the state has been written to the file "errored.tfstate" in the current working '
            "directory.",
        ),
    ]


def unknown_instances(argument, place):
    return Problem(
        f"Invalid {argument} argument",
        f'The "{argument}" value depends on resource attributes that cannot be determined until apply, '
        "so Terraform cannot predict how many instances will be created.",
        place=place,
    )


def destroy_is_prevented(address, place):
    return Problem(
        "Instance cannot be destroyed",
        f"Resource {address} has lifecycle.prevent_destroy set, but the plan calls for this resource to be destroyed.",
        place=place,
    )


def moves_are_excluded(blocks):
    options = "".join(f"\n  -target={quoted(block)}" for block in sorted(blocks))
    return Problem(
        "Moved resource instances excluded by targeting",
        "Resource instances in your current state have moved to new addresses in the latest configuration. "
        "To create a valid plan, either remove your -target=... options altogether or add the following additional "
        f"target options:{options}\n\nNote that adding these options may include further additional resource "
        "instances in your plan, in order to respect object dependencies.",
    )
