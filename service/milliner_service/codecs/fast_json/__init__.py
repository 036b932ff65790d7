"""Kernels that scan plain JSON, CSV and tensors straight into a batch.

`scanner` calls them, and `records` says what they take and give. `json_rows`, `csv_rows` and
`tensors` each walk one kind of body, and read its values with `cells`.
"""
