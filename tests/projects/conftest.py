import pytest

from support.projects import Repo


@pytest.fixture
def repo(tmp_path):
    return lambda files=None, name="repo", **options: Repo(tmp_path / name, files, **options)
