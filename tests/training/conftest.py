import cv2
import numpy as np
import pandas as pd
import pytest

from isostain.training.sets import DIMMEST_GLASS, read_sets


@pytest.fixture(scope="session")
def set_folder(tmp_path_factory):
    """Stand-ins for the four public sets: purple ovals on pink, two fields from each of three patients."""
    folder = tmp_path_factory.mktemp("sets")
    rng = np.random.default_rng(0)
    for name in DIMMEST_GLASS:
        (folder / name).mkdir()
        for patient, number in np.ndindex(3, 2):
            centres = np.mgrid[20:180:36, 20:180:36].reshape(2, -1).T + rng.integers(-4, 5, (25, 2))
            labels = np.zeros((190, 200), np.uint8)
            for label, centre in enumerate(centres, 1):
                cv2.ellipse(labels, centre.tolist(), (10, 5), int(rng.integers(180)), 0, 360, label, -1)
            colours = [(10, 10, 10), (200, 200, 200)] if name == "dsb2018" else [(205, 180, 220), (130, 60, 70)]
            stem = folder / name / f"patient{patient}_{number}"
            cv2.imwrite(f"{stem}.jpg", np.array(colours, np.uint8)[np.sign(labels)])
            if name == "brca-m2c":
                classes = rng.choice(["tumour", "stroma", "lymphocyte"], len(centres))
                pd.DataFrame(centres, columns=["x", "y"]).assign(label=classes).to_csv(f"{stem}.csv", index=False)
            else:
                cv2.imwrite(f"{stem}.mask.png", labels if name == "dsb2018" else 255 * np.sign(labels))
    return folder


@pytest.fixture(scope="session")
def sets(set_folder):
    return read_sets(set_folder)
