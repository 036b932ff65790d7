"""Classification and regression trees, split by variance, Gini impurity or entropy.

`builder` grows a tree. At each node `criterion` prepares the rows, and `splitter` goes through
the columns: it has `histogram` sum each one, and `column_splits` find that column's best split.
"""
