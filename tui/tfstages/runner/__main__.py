"""The runner's process: it reads its order, detaches, and does one job."""

import gc
import os
import resource
import signal
import sys

_FILES_BESIDE_LOCKS = 200


def main() -> None:
    """Does the job whose order is on standard input, in a process that no front end is a parent of."""
    gc.set_threshold(100_000)  # Importing makes many objects and no garbage. Collecting would be a fifth of the start.
    import msgspec

    from tfstages.local.detaching import detach
    from tfstages.model.commands import Order
    from tfstages.runner.perform import job_for, perform
    from tfstages.terraform.cli_engine import CliEngines

    job = job_for(msgspec.json.decode(sys.stdin.buffer.read(), type=Order), CliEngines())
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if (wanted := len(job.stages.roots) + _FILES_BESIDE_LOCKS) > soft >= 0:  # It holds a lock for each root.
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    # Handlers, not SIG_IGN, which the engine and the user's provisioners would inherit.
    signal.signal(signal.SIGHUP, lambda *_: None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(job, "signalled", True))
    detach()
    perform(job)
    os._exit(0)  # At once: the run lock goes with the process.


if __name__ == "__main__":
    main()
