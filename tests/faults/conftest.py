import pytest

pytest.register_assert_rewrite("tests.faults.box", "tests.faults.common")


@pytest.fixture
def box(tmp_path):
    from tests.faults.box import Box

    box = Box(tmp_path)
    yield box
    box.close()
