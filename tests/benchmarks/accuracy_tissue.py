"""Print the accuracy of the region and texture classifiers on real images. Needs ISOSTAIN_DATA."""

import os
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

import isostain as iso

DATA = Path(os.environ["ISOSTAIN_DATA"])


def read(pattern, reduce=1):
    return {path.stem: np.array(Image.open(path).convert("RGB").reduce(reduce)) for path in sorted(DATA.glob(pattern))}


def square(y, x, side):
    return [(y, x), (y, x + side), (y + side, x + side), (y + side, x)]


def regions():
    """Four H&E tissues side by side, taught on four squares of each and judged on all the rest."""
    images = read("he/*.png")
    side = len(next(iter(images.values())))
    mosaic = np.hstack(list(images.values()))
    drawn = {
        name: [square(y, index * side + x, 200) for y in (100, 700) for x in (100, 700)]
        for index, name in enumerate(images)
    }
    for second_round in (False, True):
        model = iso.train_regions([(mosaic, drawn)], mpp=0.25, self_training=second_round)
        taught = shapely.union_all([shapely.Polygon(np.flip(each, 1)) for parts in drawn.values() for each in parts])
        found, iou = iso.find_regions(mosaic, model, mpp=0.25), []
        for index, region in enumerate(found.regions.items):
            truth, called = shapely.box(index * side, 0, (index + 1) * side, side) - taught, region.geometry - taught
            iou.append((truth & called).area / (truth | called).area)
        print(f"second round {second_round}: IoU left out {model.table.iou.mean():.2f}, undrawn {np.mean(iou):.2f}")


def texture():
    """Patches of the same four tissues in grey, each given the same histogram."""
    patches, labels = [], []
    for name, image in read("he/*.png").items():
        for row, column in np.ndindex(4, 4):
            grey = image[row * 250 :, column * 250 :][:250, :250].mean(axis=2)
            ranks = grey.argsort(axis=None, kind="stable").argsort().reshape(grey.shape)
            patches.append(np.dstack([(ranks * 256 // grey.size).astype(np.uint8)] * 3))
            labels.append(name)
    print(iso.train_texture(patches, labels).table[["k", "accuracy"]].to_string(index=False))


if __name__ == "__main__":
    regions()
    texture()
