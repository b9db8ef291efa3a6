"""The colours of the dyes, and what a scanner or camera does to them."""

import cv2
import numpy as np

from .chance import Chance, blurred


def _unit(red: float, green: float, blue: float) -> np.ndarray:
    vector = np.array([red, green, blue], np.float32)
    return vector / np.linalg.norm(vector)


def _chromogen_colours(chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """The chromogen's vector where it is thin and where it is thick. DAB turns from orange to a redder brown."""
    if chance.happens(0.12):  # Fast Red and AEC
        colour = _unit(chance.between(0.08, 0.32), 0.8, chance.between(0.35, 0.85))
        return colour, colour
    greyness = chance.between(0, 1) ** 0.8
    thin = _unit(0.05 + 0.52 * greyness, 0.38 + 0.4 * greyness + chance.between(-0.08, 0.14), 0.9)
    thick = _unit(*(thin + chance.between(0, 1) * np.array([0.12, 0.25, -0.1])))
    return thin, thick


def dyed(counterstain: np.ndarray, chromogen: np.ndarray, matter: np.ndarray, chance: Chance) -> np.ndarray:
    """The optical densities of haematoxylin, a chromogen, and the grey or beige of unstained tissue."""
    haematoxylin = _unit(chance.between(0.52, 0.95), chance.between(0.5, 0.78), chance.between(0.12, 0.48))
    thin, thick = _chromogen_colours(chance)
    beige = _unit(chance.between(0.6, 1), 1, chance.between(0.8, 1.5))
    thick_part = chromogen**2 / (chromogen + 0.8)
    amounts = cv2.merge([counterstain, chromogen - thick_part, thick_part, matter])
    return cv2.transform(amounts, np.column_stack([haematoxylin, thin, thick, beige]))


def redyed(density: np.ndarray, chance: Chance) -> np.ndarray:
    """H&E as another laboratory might have stained it."""
    mixing = chance.scale(0.5, 1.4) * (np.eye(3) + chance.rng.normal(0, 0.09, (3, 3)))
    return np.maximum(cv2.transform(density, mixing), 0)


def photographed(density: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """The RGB image of a map of optical densities, and the colour of its glass as it might be measured."""
    glass = chance.between(215, 255) * (1 - chance.each_between(0, 0.03, 3))
    if chance.happens(0.3):  # a camera's lamp
        glass = chance.between(190, 275) * (1 - chance.each_between(0, 1, 3) * (0.12, 0.06, 0.25))
    if chance.happens(0.5):
        density = blurred(density, chance.between(0.3, 0.7))
    light = np.exp(-2.303 * density)
    if chance.happens(0.45):
        light = blurred(light, chance.scale(0.4, 1.5))
    if chance.happens(0.4):
        sharpening = chance.between(0.2, 1.5)
        light = cv2.addWeighted(light, 1 + sharpening, blurred(light, chance.between(1, 2)), -sharpening, 0)
    flare = chance.between(-0.02, 0.03) if chance.happens(0.6) else chance.between(0, 0.14)
    saturation = chance.between(0.8, 1.5) if chance.happens(0.3) else 1
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.55, 0.15])
    image = cv2.transform(light, glass[:, None] * np.column_stack([(1 - flare) * mixing, np.full(3, flare)]))
    if chance.happens(0.2):
        image *= cv2.merge([1 + chance.between(0, 0.03) * chance.texture(24)] * 3)
    grain = chance.scale(0.3, 3.5) * chance.texture(0, 0.7)
    image += cv2.merge([grain + chance.between(0, 1.2) * chance.texture(0, 0.7) for _ in range(3)])
    pixels = cv2.convertScaleAbs(np.maximum(image, 0))
    if chance.happens(0.4):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(chance.between(55, 96))]
        stored = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1]
        pixels = cv2.cvtColor(cv2.imdecode(stored, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)

    # A field with no bare glass gives too dark an estimate, and a fixed white too bright a one.
    error = chance.between(-0.015, 0.015) if chance.happens(0.65) else chance.between(-0.08, 0.1)
    measured = glass * (1 + error * chance.each_between(0.4, 1.3, 3))
    return pixels, np.minimum(measured, 255)
