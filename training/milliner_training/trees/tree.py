"""One decision tree."""

import msgspec
import numpy as np

from milliner_training.learning import Context, Examples, Fitted, Learner
from milliner_training.trees import settings
from milliner_training.trees.binning import LAST_BIN, bin_table
from milliner_training.trees.freezing import shares_of
from milliner_training.trees.planting import Criterion, Limits, MaxFeatures, Planter


class DecisionTree(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    criterion: Criterion = None
    max_depth: settings.Count | None = None
    max_leaf_nodes: settings.Several | None = None
    min_samples_split: settings.Several = 2
    min_samples_leaf: settings.Count = 1
    min_weight_fraction_leaf: settings.UpToHalf = 0.0
    max_features: MaxFeatures = None
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        X, weights = settings.table_of(examples), settings.row_weights(examples, self.class_weight)
        binned = bin_table([X], examples.levels, weights, self.max_bins, context.threads)
        limits = Limits(*(getattr(self, name) for name in Limits._fields))
        planter = Planter(binned, examples, self.criterion, limits, context.threads)
        planted = planter.plant(weights, int(np.random.default_rng(context.seed).integers(2**63)))
        context.progress(1, 1)
        return Fitted(
            msgspec.structs.replace(planted.trees, counts=planted.counts.copy()),
            importances=shares_of(planted.gains),
            settled=self,
            details={"nodes": len(planted.counts), "leaves": len(planted.trees.leaves)},
        )
