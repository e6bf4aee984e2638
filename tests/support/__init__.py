import pytest

pytest.register_assert_rewrite("support.differential", "support.random_rollbacks", "support.random_faults")
