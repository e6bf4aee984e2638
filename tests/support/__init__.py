import pytest

pytest.register_assert_rewrite(
    "support.differential",
    "support.engine_contract",
    "support.engine_contract_world",
    "support.random_oracles",
    "support.random_rollbacks",
    "support.random_faults",
)
