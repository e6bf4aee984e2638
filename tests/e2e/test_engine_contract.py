"""The engine contract, on Terraform and OpenTofu."""

import fcntl

import pytest

from support.engine_contract import Bench, EngineContract
from support.engine_contract_world import WorldContract
from support.engines import ENGINES
from tfstages.terraform.cli_engine import CliEngines

pytestmark = pytest.mark.parametrize("engine_name", ENGINES)


@pytest.fixture
def bench(stack, providers):
    stack.env |= providers
    engines = CliEngines()
    return Bench(engines, engines.find(stack.engine_path, stack.env, str(stack.root)), stack)


class TestRealEngines(EngineContract, WorldContract):
    def hold_lock(self, bench):
        held = (bench.stack.root / "terraform.tfstate").open("a")
        fcntl.lockf(held, fcntl.LOCK_EX)
        return held
