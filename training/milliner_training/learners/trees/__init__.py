"""Tree learners. They share one binning step and one grower.

binning -> grower -> freezing, where the grower asks a measure for each node's best split:
`gradients` for boosting, and `impurities` for the single tree, the forest and AdaBoost.
"""
