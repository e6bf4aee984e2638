"""An engine that runs in this process, for tests of the runner that take milliseconds.

It reads real configuration files and writes a real state file, but knows only `terraform_data` and `local_file`, in
the root module and in local modules that have one instance. Whatever it does not know raises NotImplementedError.
`support/engine_contract.py` holds it to the real engines.
"""

from support.fake_engine.engine import FakeEngine, FakeEngines

__all__ = ["FakeEngine", "FakeEngines"]
