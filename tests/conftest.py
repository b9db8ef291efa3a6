import os
import tempfile

import pytest
from hypothesis import settings

# Before napari is imported: the tests must not read or change the user's own settings.
os.environ["NAPARI_CONFIG"] = f"{tempfile.mkdtemp()}/settings.yaml"
os.environ["XDG_CONFIG_HOME"] = tempfile.mkdtemp()  # nor the microscopes that the user has named
settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """A folder with the two demo TMAs. Tests must not write to it."""
    from isostain.demo import demo_slides

    return demo_slides(tmp_path_factory.mktemp("demo"))[0].parent


@pytest.fixture(scope="session")
def samples_folder(tmp_path_factory):
    """A folder with the demo's Ki67 and HER2 folders. Tests must not write to it."""
    from isostain.demo import marker_samples

    folder = tmp_path_factory.mktemp("samples")
    for marker in ("Ki67", "HER2"):
        marker_samples(folder, marker)
    return folder
