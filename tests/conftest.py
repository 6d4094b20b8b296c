import functools

import pytest
from hypothesis import settings

from paddle_collate import DataLoader

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=80, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


@pytest.fixture
def check_types():
    """Run all four checkers on the paths, from the repository's root."""
    from checkers import CHECKERS, check

    return lambda *paths: [check(name, *paths) for name in CHECKERS]


@pytest.fixture(params=["process", "thread"])
def new_loader(request):
    """DataLoader, with each type of worker."""
    return functools.partial(DataLoader, worker_type=request.param)
