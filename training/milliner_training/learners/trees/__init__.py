"""The tree learners: `tree`, `forest` and `boosting`. AdaBoost grows its trees here too.

Every fit has the same three stages:

    X --binning--> BinnedMatrix --growing--> node records --freezing--> the stored `Trees`

`growing/` is the one grower. It picks the next node to split and partitions that node's rows, and
leaves the search for the best split to a splitter, of which there are two:

- `cart/` splits by variance, Gini impurity or entropy, for the tree, the forest and AdaBoost.
- `gbdt/` splits by the gradients and hessians of a loss, for boosting.

To read the kernels, start with the memory layouts in `binning`, `growing.packed_sums`,
`growing.workspace` and `growing.partition`, and then follow `growing.grower.grow`.

A "gap" is a missing value. A "feature" is a column of X, and a "column" is one of the binned
matrix, which has its own order. Within kernels an array is a flat pointer, so `array + n` is the
array from its nth element on, and numbers that change are kept in an array of one record.
"""
