"""The nearest-neighbour vote that classifies textures (Fauzi et al., 2015)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ..base.values import Floats, Value

SHRINKAGE = 0.02


class Neighbours(Value):
    """A k-nearest-neighbour vote, in a space where the spread within the classes is the same in every direction.

    >>> Neighbours(examples=features, labels=["weak", "strong", ...], k=3).predict(others)
    """

    examples: Floats
    labels: tuple[str, ...]
    k: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.examples.ndim != 2 or len(self.examples) != len(self.labels) or not self.examples.size:
            raise ValueError("needs one row of features for each label")
        return self

    @cached_property
    def _whitening(self) -> np.ndarray:
        return _whitening(self.examples, np.array(self.labels))

    def nearest(self, features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices and distances (n, count) of the examples nearest each row of features, nearest first."""
        return _nearest(self.examples, np.atleast_2d(features), self._whitening, count)

    def predict(self, features: np.ndarray) -> list[str]:
        """The commonest label among each row's k nearest examples. The nearer example settles a tie."""
        return _vote(np.array(self.labels)[self.nearest(features, self.k)[0]]).tolist()

    def left_out(self, ks: Sequence[int], groups: Sequence[object] | None = None) -> dict[int, np.ndarray]:
        """For each k, the label that each example gets from a vote, and a whitening, made without it.

        Examples of the same one of `groups` are left out together.
        """
        labels = np.array(self.labels)
        group = np.arange(len(labels)) if groups is None else np.array(groups)
        called = {k: labels.copy() for k in ks}
        for each in np.unique(group):
            rest = self.examples[group != each]
            theirs = labels[group != each]
            order, _ = _nearest(rest, self.examples[group == each], _whitening(rest, theirs), max(ks))
            for k in ks:
                called[k][group == each] = _vote(theirs[order[:, :k]])
        return called

    def accuracy(self, ks: Sequence[int] = (1, 3, 5, 7)) -> dict[int, float]:
        """The leave-one-out share of right answers for each k."""
        return {k: float(np.mean(called == np.array(self.labels))) for k, called in self.left_out(ks).items()}


def _whitening(examples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    spread = examples.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9)
    residuals = examples * scale
    names = np.unique(labels)
    for name in names:
        residuals[labels == name] -= residuals[labels == name].mean(axis=0)
    freedom = max(1, len(examples) - len(names))
    variances, axes = np.linalg.eigh(residuals.T @ residuals / freedom)
    # Few examples cannot show every direction in which a class spreads, so none counts as narrower than this.
    floor = max(variances.mean(), 1e-6) * SHRINKAGE * max(1, (len(variances) / freedom) ** 2)
    return np.asarray(scale[:, None] * axes / np.sqrt(variances.clip(0) + floor))


def _nearest(
    examples: np.ndarray, features: np.ndarray, whitening: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial.distance import cdist

    distances = cdist(features @ whitening, examples @ whitening)
    order = np.argsort(distances, axis=1, kind="stable")[:, :count]
    return order, np.take_along_axis(distances, order, axis=1)


def _vote(labels: np.ndarray) -> np.ndarray:
    support = (labels[:, :, None] == labels[:, None, :]).sum(axis=2)
    return np.asarray(labels[np.arange(len(labels)), support.argmax(axis=1)])
