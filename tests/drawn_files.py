"""Small files in scanners' formats, written from their published descriptions."""

import struct

import imagecodecs
import numpy as np
import tifffile


def write_scans(path, images, names=None, mpp=0.5):
    """An OME-TIFF of several images."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for index, image in enumerate(images):
            size = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
            tiff.write(image, tile=(128, 128), metadata=size | ({"Name": names[index]} if names else {}))
    return path


def write_turned(path, upright, orientation, mpp=0.5):
    """A TIFF that shows as `upright` once its orientation tag is obeyed."""
    stored = {
        1: upright,
        2: upright[:, ::-1],
        3: upright[::-1, ::-1],
        4: upright[::-1],
        5: upright.swapaxes(0, 1),
        6: np.rot90(upright),
        7: np.rot90(upright, 2).swapaxes(0, 1),
        8: np.rot90(upright, -1),
    }[orientation]
    resolution = {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, stored, extratags=[(274, "H", 1, orientation)], **resolution)
    return stored


def write_dicom(folder, planes, name="slide", series="1.2.3", photometric="RGB"):
    """A series of two levels and a label, each of tiles of 64 px. `planes` are images with sides of 128 n."""
    from pydicom import Dataset, FileMetaDataset, uid
    from pydicom.encaps import encapsulate

    def item(**fields):
        dataset = Dataset()
        dataset.update(fields)
        return dataset

    folder.mkdir(parents=True, exist_ok=True)
    for number, (flavour, step) in enumerate([("LABEL", 2), ("VOLUME", 2), ("VOLUME", 1)]):
        stack = [plane[::step, ::step] for plane in (planes if flavour == "VOLUME" else planes[:1])]
        height, width = stack[0].shape[:2]
        corners = [(y, x) for y in range(0, height, 64) for x in range(0, width, 64)]
        tiles = [plane[y : y + 64, x : x + 64].copy() for plane in stack for y, x in corners]
        measures = item(PixelSpacing=[0.0005 * step] * 2, SliceThickness=0.001, SpacingBetweenSlices=0.001)
        dataset = item(
            SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=f"{series}.{number + 1}",
            StudyInstanceUID="1.2",
            SeriesInstanceUID=series,
            FrameOfReferenceUID=f"{series}.9",
            ImageType=["ORIGINAL", "PRIMARY", flavour, "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixRows=height,
            TotalPixelMatrixColumns=width,
            TotalPixelMatrixFocalPlanes=len(stack),
            ImagedVolumeWidth=width * 0.0005 * step,
            ImagedVolumeHeight=height * 0.0005 * step,
            ImagedVolumeDepth=1,
            NumberOfOpticalPaths=1,
            OpticalPathSequence=[item(OpticalPathIdentifier="1")],
            SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[measures])],
            NumberOfFrames=len(tiles),
            Rows=64,
            Columns=64,
            SamplesPerPixel=3,
            PhotometricInterpretation=photometric,
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
        )
        dataset.file_meta = FileMetaDataset()
        if photometric == "RGB":
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            dataset.PixelData = np.stack(tiles).tobytes()
        else:
            dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
            dataset.PixelData = encapsulate([imagecodecs.jpeg8_encode(tile, 98, subsampling="444") for tile in tiles])
        dataset.save_as(folder / f"{name} {number}.dcm", enforce_file_format=True)
    return folder


def write_ndpi(path, planes, offset=(0, 0)):
    """A Hamamatsu file at 0.5 µm a pixel. `planes` maps depths to images; `offset` is y and x in nanometres."""
    data = bytearray(b"II*\0" + bytes(8))
    pointer = 4
    for depth, image in planes.items():
        jpeg = imagecodecs.jpeg8_encode(image.copy(), 98, subsampling="444")
        start = len(data)
        data += jpeg + bytes(len(jpeg) % 2)
        extras = len(data)
        data += struct.pack("<3H2I", 8, 8, 8, 20_000, 1) + b"Hamamatsu\0"
        height, width = image.shape[:2]
        tags = [
            (256, 4, 1, width), (257, 4, 1, height), (258, 3, 3, extras), (259, 3, 1, 7), (262, 3, 1, 6),
            (271, 2, 10, extras + 14), (273, 4, 1, start), (277, 3, 1, 3), (278, 4, 1, height), (279, 4, 1, len(jpeg)),
            (282, 5, 1, extras + 6), (283, 5, 1, extras + 6), (296, 3, 1, 3), (65420, 4, 1, 1),
            (65421, 11, 1, int.from_bytes(struct.pack("<f", 20), "little")),
            (65422, 9, 1, offset[1]), (65423, 9, 1, offset[0]), (65424, 9, 1, depth),
        ]  # fmt: skip
        struct.pack_into("<Q", data, pointer, len(data))
        data += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHIi", *tag) for tag in tags)
        pointer = len(data)
        data += bytes(8 + 4 * len(tags))  # the next directory, and the high words of the values
    path.write_bytes(data)
    return path


def write_scn(path, regions):
    """A Leica file at 0.5 µm a pixel, with a macro photo. `regions` maps each top left corner to an image."""

    def described(ifd, shape, top, left, size):
        return (
            f'<image name="{ifd}"><pixels sizeX="{shape[1]}" sizeY="{shape[0]}">'
            f'<dimension sizeX="{shape[1]}" sizeY="{shape[0]}" r="0" ifd="{ifd}"/></pixels>'
            f'<view sizeX="{size[1]}" sizeY="{size[0]}" offsetX="{left}" offsetY="{top}"/><scanSettings>'
            "<objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    macro = np.full((128, 128, 3), 200, np.uint8)
    parts = [described(0, macro.shape, 0, 0, (10**6, 10**6))]
    for ifd, ((top, left), image) in enumerate(regions.items(), 1):
        parts.append(described(ifd, image.shape, top * 500, left * 500, np.multiply(image.shape, 500)))
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="1000000" sizeY="1000000">{"".join(parts)}</collection></scn>'
    )
    options = {"tile": (128, 128), "resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER", "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(macro, description=xml, **options)
        for image in regions.values():
            tiff.write(image, **options)
    return path
