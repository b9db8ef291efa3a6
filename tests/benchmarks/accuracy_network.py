"""The figures of the cell network's model card.

Run with ``python tests/benchmarks/accuracy_network.py [FILE.onnx]``. It needs the sets of ``accuracy_nuclei.py``.
Every other image of each set, from the first, was in view while the simulator was written; the rest were not.
"""

import sys

import numpy as np
import pandas as pd
from accuracy_nuclei import SETS, labelled, pooled

import isostain as iso
from isostain.learning.cell_network import CellNetwork
from isostain.learning.network_layout import NETWORK_FILE
from isostain.scoring.nuclei.marks import NEAR, paired

TUMOUR_MARKS = ["positive", "negative", "cancerous"]


def percent_called_tumour(pairs, mpp):
    """Of the marked tumour nuclei that were found, the share that got that class."""
    called = []
    for nuclei, marks in pairs:
        table = nuclei.table
        found, marked = paired(table[["y", "x"]].to_numpy(), marks[["y", "x"]].to_numpy(float), NEAR / mpp)
        called += list(table.label.to_numpy()[found][marks.label.isin(TUMOUR_MARKS).to_numpy()[marked]] == "tumour")
    return 100 * np.mean(called)


def real_images(model):
    rows = {}
    for name, (pattern, suffix, mpp) in SETS.items():
        for part, first, scale in [("in view", 0, 1), ("unseen", 1, 1), ("unseen", 1, 0.8), ("unseen", 1, 1.25)]:
            examples = labelled(pattern, suffix, scale * mpp)[first::2]
            profile = iso.fit_profile([slide for slide, _ in examples])
            pairs = [(iso.find_nuclei(slide, profile=profile, model=model), marks) for slide, marks in examples]
            counts = {"images": len(pairs), "marks": sum(len(marks) for _, marks in pairs)}
            rows[name, part, scale] = counts | pooled(pairs) | {"tumour %": percent_called_tumour(pairs, scale * mpp)}
    return pd.DataFrame(rows).T.drop(columns="calls %")


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else NETWORK_FILE
    print(pd.Series(CellNetwork.open(path).metadata).to_string(), end="\n\n")
    print(real_images(path).round(3).to_string())
