"""The measures by which a drawing is laid out, for the server and the exported file alike."""

# A larger canvas is shrunk to this before its strokes are looked for.
WORKING_SIDE = 640
# MNIST's digits fill a box of 20 pixels in 28, with strokes about an eighth of the box wide.
BOX_FRACTION = 20 / 28
STROKE_FRACTION = 0.125
MASK_SIDE = 96
LEAST_CONTRAST = 12
# As shares of the strongest ink: paper grain and JPEG noise, and what counts towards the bounds.
GRAIN, FAINT = 0.2, 0.25
# The share that counts as solid. Shrinking by over half fades a thin pen's line, and unevenly.
SOLID, SOLID_WHEN_SHRUNK = 0.35, 0.2
