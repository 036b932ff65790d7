"""The native predictor for trees.

`tiles` turns rows into integer keys, `layout` rearranges the trees to read those keys, `top_levels`
cuts the top of each tree into `blocks` for vector instructions, and `predictor` runs it all.
"""
