"""Write the benchmark's slides and models: ``speed_inputs.py FOLDER SIDE``."""

import os
import sys
from pathlib import Path

import numpy as np
import shapely

import isostain as iso
from isostain.demo.arrays import MARGIN, MPP, PITCH, demo_slides
from isostain.slides.geojson import feature
from isostain.slides.level import Level
from isostain.slides.regions import Region, Regions


class Repeated(Level):
    """A block of cores, over and over. 256 px tiles make the export a file like a scanner's."""

    def __init__(self, block, side):
        self.block, self.shape, self.token = block, (side, side), "repeated"

    def aligned(self, side):
        return 256

    def read(self, window):
        rows, columns = (np.arange(part.start, part.stop) for part in window.slices)
        return self.block.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")


class Drawn:
    def __init__(self, regions):
        self.features = lambda: (feature(each.geometry, each.name) for each in regions.items)


def main(folder, side):
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for name, path in zip("ab", demo_slides(folder.parent), strict=True):
        block = np.asarray(iso.open_slide(path).levels[0][MARGIN : MARGIN + 3 * PITCH, MARGIN : MARGIN + 4 * PITCH])
        iso.write_slide(iso.Slide.of([Repeated(block, side)], mpp=MPP), f"{name}.tif", 85, overwrite=True)
    target = iso.fit_profile("a.tif")
    target.save("a.json", True)
    iso.match(iso.fit_profile("b.tif"), target, controls=True).save("t.json", True)
    discs = [shapely.Point((column + 0.5) * PITCH, (row + 0.5) * PITCH).buffer(230) for row, column in np.ndindex(3, 4)]
    drawn = Regions(items=[Region(name=("one", "other")[index % 2], geometry=each) for index, each in enumerate(discs)])
    iso.write_geojson(Drawn(drawn), "drawn.geojson", True)
    iso.train_regions([("a.tif", drawn)]).save("regions.model", True)
    crops = [np.asarray(iso.open_slide("a.tif").levels[0][200:500, x : x + 300]) for x in range(200, 2800, PITCH)]
    iso.train_texture(crops, ["one", "other"] * 2, mpp=MPP).save("texture.model", True)
    Path("sheet.csv").write_text("slide,batch,control\na.tif,A,yes\nb.tif,B,yes\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
