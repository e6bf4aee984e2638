import pytest

pytest.register_assert_rewrite(
    "support.differential", "support.engine_contract", "support.random_rollbacks", "support.random_faults"
)
