"""A small network on a frozen backbone's features."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from msgspec import Struct, structs

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction
from milliner_models.steps.backbone import Backbone
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Reshape
from milliner_models.system.cores import map_in_threads
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.media.augmentation import draw_pictures
from milliner_training.learners.media.feature_weights import scale_feature_groups
from milliner_training.learners.media.views import Symmetries
from milliner_training.learners.networks.mlp import MLP

# A backbone is slow, so the head learns from a few fixed copies of each picture.
_WANTED_COPIES, _MOST_COPIES_EACH = 1200, 4
_PICTURES_AT_ONCE = 32
# No more copies are made after this fraction of the time. The rest is for the head.
_FEATURES_FRACTION = 0.85
_LEAST_HEAD_SECONDS = 0.5


class CachingBackbone(Backbone, frozen=True, dict=True, tag="backbone"):
    """Computes each picture's features once, for every fit and score. Stored as any backbone."""

    def compile(self, threads: int) -> StepFunction:
        return lambda X: self.features_of(X, threads)(np.arange(len(X)), np.zeros(len(X), int))

    def copies_each(self, rows: int) -> int:
        """The first fit decides, so that a later one on fewer rows needs no new copies."""
        wanted = min(max(_WANTED_COPIES // rows, 1), _MOST_COPIES_EACH)
        self._cache.copies = self._cache.copies or wanted
        return self._cache.copies

    def vary_by(self, symmetries: Symmetries) -> None:
        """Its copies are then mirrored or turned too."""
        self._cache.symmetries = symmetries

    def features_of(
        self, X: Array, threads: int, count: Callable[[int], None] = lambda _: None
    ) -> Callable[[Array, Array], Array]:
        """A function of row numbers and each one's copy. `count` is told how many were new."""
        cache, draw = self._cache, draw_pictures(X, fraction=1)
        # A picture for each thread is quicker than every thread on one picture.
        run = cache.run = cache.run or Backbone.compile(self, threads=1)
        hashes = [hashlib.sha256(picture).digest() for picture in np.ascontiguousarray(X)]

        def picture(row: int, copy: int) -> Array:
            random = np.random.default_rng([int.from_bytes(hashes[row]), copy])
            if not copy:
                return np.asarray(X[row])
            return cache.symmetries.view(draw(np.array([row]), random)[0], random)

        def features(rows: Array, copies: Array) -> Array:
            keys = [(hashes[row], copy) for row, copy in zip(rows, copies.tolist(), strict=True)]
            row_of = dict(zip(keys, rows, strict=True))
            new = [key for key in row_of if key not in cache.features]
            for start in range(0, len(new), _PICTURES_AT_ONCE):
                part = new[start : start + _PICTURES_AT_ONCE]
                pictures = np.stack([picture(row_of[key], key[1]) for key in part])
                shares = np.array_split(pictures, min(threads, len(part)))
                found = np.concatenate(map_in_threads(run, shares, threads))
                cache.features.update(zip(part, found, strict=True))
                count(len(part))
            return np.stack([cache.features[key] for key in keys])

        return features

    @cached_property
    def _cache(self) -> "_Cache":
        return _Cache()


class _Cache(Struct):
    run: StepFunction | None = None
    copies: int = 0
    symmetries: Symmetries = Symmetries()
    # By a picture's hash and its copy's number. Copy 0 is the picture itself.
    features: dict[tuple[bytes, int], Array] = {}


class HeadLearner(Learner, frozen=True, kw_only=True):
    caches_features: ClassVar[bool] = True

    learner: Linear | MLP
    backbone: CachingBackbone
    augment: bool = True
    # Whether the backbone has learned these examples, so that they flatter its last features.
    is_tuned: bool = False

    def fit(self, examples: Examples, context: Context) -> Fitted:
        backbone, total = self.backbone, len(examples)
        for_features = context.with_fraction(_FEATURES_FRACTION)
        # A fit that starts late is only being timed, and must not decide the number of copies.
        copies = 0 if context.is_late() else backbone.copies_each(total)
        done, most, lacks_copies = 0, total * (1 + copies * self.augment), False

        def count(pictures: int) -> None:
            nonlocal done
            done += pictures
            context.progress(min(done, most), most)

        features = backbone.features_of(examples.X, context.threads, count)
        plain = features(np.arange(total), np.zeros(total, int))
        scale = scale_feature_groups(plain, examples.y_as_outputs, backbone.features, self.is_tuned)
        # As `[1, width]`, since a network would scale a table's columns one by one again.
        scaling = Chain([scale, Reshape((1, plain.shape[1]))])
        scaled = scaling.compile(1)

        def draw(rows: Array, random: np.random.Generator) -> Array:
            nonlocal lacks_copies
            chosen, parts = random.integers(copies + 1, size=len(rows)), []
            for start in range(0, len(rows), _PICTURES_AT_ONCE):
                part = slice(start, start + _PICTURES_AT_ONCE)
                lacks_copies = bool(copies) and for_features.is_late()
                parts.append(features(rows[part], chosen[part] * (not lacks_copies)))
            return scaled(np.concatenate(parts))

        if held := context.validation:
            held = replace(held, X=scaled(backbone.compile(context.threads)(held.X)))
        # However late it is, a head that had no time would waste the features.
        for_head = context.with_at_least(_LEAST_HEAD_SECONDS if copies else 0)
        fitted = self.learner.fit(
            replace(examples, X=scaled(plain)),
            Context(context.seed, context.threads, held, for_head.deadline),
            draw if self.augment else None,
        )
        return replace(
            fitted,
            predictor=Chain([backbone, scaling, fitted.predictor]),
            refit_learner=fitted.refit_learner
            and structs.replace(self, learner=fitted.refit_learner),
            is_cut_short=fitted.is_cut_short or lacks_copies,
        )
