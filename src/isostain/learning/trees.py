"""Tree ensembles as plain arrays. scikit-learn fits them; predicting needs only the arrays."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numba
import numpy as np
from pydantic import model_validator

from ..base.errors import IsostainError
from ..base.values import Value
from .model_file import Array

LANES = 64  # samples that walk a tree side by side, so that no step waits for the one before


class Trees(Value):
    """A sum of decision trees.

    A sample goes from node ``n`` to ``left[n]``, or to the node after that if its `feature` is above `threshold`.
    A leaf leads to itself and holds a row of `value`.

    Examples
    --------
    >>> trees = Trees.of(ExtraTreesClassifier().fit(features, classes))
    >>> trees.predict(features).argmax(axis=1)
    """

    features: int
    link: Literal["identity", "logistic", "softmax"]
    start: Array
    root: Array
    depth: Array
    left: Array
    feature: Array
    threshold: Array
    value: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        """The kernel checks no index, so a damaged file must stop here."""
        nodes = self.left.size
        whole = (self.root, self.depth, self.left, self.feature)
        if not (
            all(each.dtype == np.uint32 and each.ndim == 1 and each.size for each in whole)
            and all(each.dtype == np.float32 for each in (self.start, self.threshold, self.value))
            and self.root.shape == self.depth.shape
            and self.feature.shape == self.threshold.shape == (nodes,)
            and self.value.shape == (nodes, *self.start.shape) == (nodes, self.start.size)
            and max(self.root.max(), self.depth.max(), (self.left + (self.threshold < np.inf).astype(int)).max())
            < nodes
            and self.feature.max() < self.features
        ):
            raise ValueError("the trees do not fit together")
        return self

    @classmethod
    def of(cls, fitted: Any) -> "Trees":
        """The trees of a random forest, of extra trees or of histogram gradient boosting; classifier or regressor."""
        classifier = hasattr(fitted, "classes_")
        if hasattr(fitted, "estimators_"):
            parts = [_forest_tree(each.tree_, len(fitted.estimators_), classifier) for each in fitted.estimators_]
            start = np.zeros(parts[0][-1].shape[1])
            link = "identity"
        else:
            start = np.ravel(fitted._baseline_prediction)
            parts = [
                _boosted_tree(tree.nodes, output, len(start))
                for round_ in fitted._predictors
                for output, tree in enumerate(round_)
            ]
            link = "identity" if not classifier else "logistic" if len(start) == 1 else "softmax"
        depth, left, feature, threshold, value = zip(*parts, strict=True)
        root = np.cumsum([0, *map(len, left[:-1])])
        return cls(
            features=fitted.n_features_in_,
            link=link,
            start=start.astype(np.float32),
            root=root.astype(np.uint32),
            depth=np.array(depth, np.uint32),
            left=np.concatenate([each + first for each, first in zip(left, root, strict=True)]).astype(np.uint32),
            feature=np.concatenate(feature).astype(np.uint32),
            threshold=np.concatenate(threshold),
            value=np.concatenate(value).astype(np.float32),
        )

    @classmethod
    def of_cuts(cls, features: int, feature: int, cuts: Sequence[float], values: np.ndarray) -> "Trees":
        """A rule on one feature: a sample above k of the rising `cuts` gets row k of `values`."""
        steps = np.diff(values, axis=0)
        root = 3 * np.arange(len(cuts))
        value = np.zeros((3 * len(cuts), values.shape[1]), np.float32)
        value[root + 2] = steps
        threshold = np.full(len(value), np.inf, np.float32)
        threshold[root] = cuts
        left = np.arange(len(value), dtype=np.uint32)
        left[root] += 1
        return cls(
            features=features,
            link="identity",
            start=values[0].astype(np.float32),
            root=root.astype(np.uint32),
            depth=np.ones(len(cuts), np.uint32),
            left=left,
            feature=np.full(len(value), feature, np.uint32),
            threshold=threshold,
            value=value,
        )

    def predict(self, samples: np.ndarray) -> np.ndarray:
        """For finite samples (n, features): each class's probability (n, classes), or a regressor's values (n, 1)."""
        if samples.ndim != 2 or samples.shape[1] != self.features:
            raise IsostainError(f"The model takes {self.features} features, not {samples.shape[-1]}. Teach it again.")
        total = np.tile(self.start, (len(samples), 1))
        nodes = self.left, self.feature, self.threshold, self.value
        _add_leaves(np.ascontiguousarray(samples, np.float32), self.root, self.depth, *nodes, total)
        if self.link == "identity":
            return total
        if self.link == "logistic":
            total = np.column_stack([np.zeros_like(total), total])
        odds = np.exp(total - total.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


Tree = tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _forest_tree(tree: Any, count: int, classifier: bool) -> Tree:
    value = tree.value[:, 0] / tree.value[:, 0].sum(axis=1, keepdims=True) if classifier else tree.value[:, :, 0]
    leaf = tree.children_left < 0
    return _by_depth(leaf, tree.children_left, tree.children_right, tree.feature, tree.threshold, value / count)


def _boosted_tree(nodes: np.ndarray, output: int, outputs: int) -> Tree:
    value = nodes["value"][:, None] * (np.arange(outputs) == output)
    leaf = nodes["is_leaf"].astype(bool)
    return _by_depth(leaf, nodes["left"], nodes["right"], nodes["feature_idx"], nodes["num_threshold"], value)


def _by_depth(
    leaf: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, threshold: np.ndarray, value: np.ndarray
) -> Tree:
    """The nodes numbered level by level, which puts two children side by side."""
    levels = [np.zeros(1, int)]
    while (parents := levels[-1][~leaf[levels[-1]]]).size:
        levels.append(np.column_stack([left[parents], right[parents]]).ravel())
    order = np.concatenate(levels)
    place = np.argsort(order)
    # Rounded down, a float32 threshold sorts every float32 sample as the float64 one does.
    cut = threshold.astype(np.float32)
    cut = np.where(cut > threshold, np.nextafter(cut, np.float32(-np.inf)), cut)
    return (
        len(levels) - 1,
        np.where(leaf, place, place[left])[order],
        np.where(leaf, 0, feature)[order],
        np.where(leaf, np.float32(np.inf), cut)[order],
        np.where(leaf[:, None], value, 0)[order],
    )


@numba.njit(nogil=True, cache=True)
def _add_leaves(
    samples: np.ndarray,
    root: np.ndarray,
    depth: np.ndarray,
    left: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
    total: np.ndarray,
) -> None:
    at = np.empty(LANES, np.uint32)
    for first in range(0, len(samples), LANES):
        block = samples[first : first + LANES]
        sums = total[first : first + LANES]
        for tree in range(len(root)):
            at[:] = root[tree]
            for _ in range(depth[tree]):
                for lane in range(len(block)):
                    node = at[lane]
                    at[lane] = left[node] + np.uint32(block[lane, feature[node]] > threshold[node])
            for output in range(value.shape[1]):
                for lane in range(len(block)):
                    sums[lane, output] += value[at[lane], output]
