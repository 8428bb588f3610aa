import shutil
from pathlib import Path

import pytest

from support import FIXTURES


@pytest.fixture(autouse=True)
def datasets(_in_an_empty_folder):
    """supereval's own three datasets, in the usual place."""
    return Path(shutil.copytree(FIXTURES / "supereval" / "datasets", "datasets"))
