import pytest

pytest.register_assert_rewrite("tests.brute_force")
