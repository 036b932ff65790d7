"""The constants of hashed n-grams, which both engines share. docs/steps.md gives the formulas.

Stored weights are found by these hashes, so none of this may ever change.
"""

import numpy as np

# A character parts words, is a word by itself, or is one of a run that makes a word.
SPACE, ALONE, LETTER = range(3)
# The class of the code points from each of these on. Unicode's own tables change with its version.
_RANGES = {
    0x0: SPACE,
    0x21: ALONE,
    0x27: SPACE,  # The apostrophe, which phones curl and keyboards do not.
    0x28: ALONE,
    0x30: LETTER,
    0x3A: ALONE,
    0x41: LETTER,
    0x5B: ALONE,
    0x61: LETTER,
    0x7B: ALONE,
    0x7F: SPACE,
    0xA1: ALONE,
    0xC0: LETTER,  # Nearly every alphabet, with its combining marks.
    0x60C: ALONE,  # Arabic punctuation.
    0x620: LETTER,
    0x964: ALONE,  # The full stops of Indian scripts.
    0x966: LETTER,
    0x2000: SPACE,
    0x2010: ALONE,
    0x2018: SPACE,  # Curled apostrophes.
    0x201A: ALONE,  # Punctuation, symbols and the older emoji.
    0x2C00: LETTER,
    0x2E00: ALONE,  # Chinese and Japanese.
    0xA000: LETTER,
    0xFE00: SPACE,  # Variation selectors, which one keyboard adds to an emoji and another does not.
    0xFE10: LETTER,
    0x1F000: ALONE,  # Emoji, and rare Chinese characters.
}
RANGE_STARTS = np.array(list(_RANGES), np.int64)
RANGE_CLASSES = np.array(list(_RANGES.values()), np.int64)
# What stands before, between and after the words when characters are hashed.
BLANK = 0x20

# Each kind of n-gram has its own run of buckets.
CHARACTERS, WORD, BIGRAM, PAIR = range(4)
BUCKETS_A_KIND = 1 << 20
BUCKETS = 4 * BUCKETS_A_KIND
# Two words are a pair, in either order, if they are at most this many words apart.
PAIR_WINDOW = 4

# Odd numbers at random, and small enough that no sum of products overflows an int64.
CHARACTER_FACTORS = (0xD6_E8FE_B867, 0x9E_3779_B97F, 0xBF_5847_6D1D, 0x94_D049_BB13)
WORD_FACTOR, PAIR_FACTOR = 0x61C8_8647, 0x5BD1_E995
BIGRAM_FACTORS = (0x7FEB_352D, 0x46CA_68B5)
# A word's hash, and each term of it, is less than this.
WORD_HASHES = 1 << 31
# A term is the middle of a square: these drop the low bits before squaring, and after.
BEFORE_SQUARING, AFTER_SQUARING = 1 << 9, 1 << 16
