"""Print how HER2 grades and membrane-positive cells agree with the labels of real images. Needs ISOSTAIN_DATA."""

import numpy as np
from accuracy_tissue import read
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import isostain as iso

SHARES = ["faint_percent", "moderate_percent", "intense_percent"]


def report(name, scores, *others):
    row = scores.table.iloc[0]
    shares = (f"{row[each]:.1f}" for each in SHARES)
    print(
        name,
        row.score or row.note,
        row.all_cells_score,
        *shares,
        *(each.table.score.item() for each in others),
        sep=", ",
    )


def breast():
    print("field, score, over all cells, percent faint, moderate and intense, at 0.8 and at 1.2 of the pixel size")
    for name, field in read("her2-snapshots/*.jpg").items():
        report(name, *(iso.score_her2(field, mpp=mpp) for mpp in (0.4, 0.32, 0.48)))


def oesophagus():
    print("core, score, over all cells, percent faint, moderate and intense, at 0.8 and at 1.2 of the pixel size")
    cores = read("her2-cores/*.jpg", 2)
    profile = iso.fit_profile(list(cores.values()))
    for name, core in cores.items():
        report(name, *(iso.score_her2(core, None, mpp, profile, "gastric") for mpp in (0.5, 0.4, 0.6)))


def nuclear_stain():
    print("core with a nuclear stain, score, over all cells, percent faint, moderate and intense")
    cores = read("nuclear-cores/ZT[78]*.jpg", 2)
    profile = iso.fit_profile(list(cores.values()))
    positive = np.zeros(2)
    for name, core in cores.items():
        scores = iso.score_her2(core, mpp=0.46, profile=profile)
        report(name, scores)
        nuclear = iso.score_nuclei(scores.nuclei, compartment="nucleus").nuclei
        positive += np.count_nonzero(scores.nuclei.grade), np.count_nonzero(nuclear.grade)
    print(f"{positive[0]:.0f} positive membranes for {positive[1]:.0f} positive nuclei")


def lymphocytes():
    """A positive cell within 4 µm of the centre of an outlined one is a hit. Touching cells have one outline."""
    images = read("lymphocytes/*.jpg", 2)
    fields = {name: image for name, image in images.items() if not name.endswith(".mask")}
    profile = iso.fit_profile(list(fields.values()))
    counts = np.zeros(3)
    for name, field in fields.items():
        labels, count = ndimage.label(ndimage.binary_erosion(images[f"{name}.mask"][..., 0] > 127, iterations=3))
        marked = np.reshape(ndimage.center_of_mass(labels > 0, labels, range(1, count + 1)), (-1, 2))
        found = iso.find_nuclei(field, mpp=0.24, profile=profile, marker="CD3").table.query("grade > 0")
        far = cdist(found[["y", "x"]], marked) > 4 / 0.24
        counts += np.count_nonzero(~far[linear_sum_assignment(far)]), len(found), count
    hits, found, marked = counts
    print(
        f"{len(fields)} CD3 and CD8 fields, {marked:.0f} cells: F1 {2 * hits / (found + marked):.2f}, "
        f"precision {hits / found:.2f}, sensitivity {hits / marked:.2f}"
    )


if __name__ == "__main__":
    breast()
    oesophagus()
    nuclear_stain()
    lymphocytes()
