"""Whether to believe a hypothesis. A model writes words for any sound, in a language that it knows.

The weights here were fitted by logistic regression, to clean and noisy speech in many languages
against animals, machines and music.
"""

import math
from collections.abc import Sequence

import numpy as np

from milliner_models.runtimes.speech.clarity import clarity
from milliner_models.runtimes.speech.recogniser import Hypothesis, Languages, Recogniser
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.spelling import words
from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import LOW_CONFIDENCE, OTHER_LANGUAGE

# Fewer seconds than this say little of their language.
LANGUAGE_SECONDS = 1.5
# Below this entropy, in nats a token, no voice is clear enough to be taken for foreign.
_SURE = 0.9
# A repeat is an echo if the cosine of its attention and the original's is above the first of these,
# or above the second where it was no sure choice. Words that are said twice come as high as 0.94.
_SAME_SOUND, _LIKE_SOUND, _UNSURE = 0.97, 0.93, math.log(0.7)


def noise_odds(recogniser: Recogniser, heard: Hypothesis) -> float:
    """The log odds that there is no speech."""
    if recogniser.settings.window is None:
        return _log_odds(heard.no_speech_probability) + 1.1
    # Whisper's own guess is not enough: it is as high for one clear word as for a bark.
    frames, values = heard.attention.shape[2], recogniser.network.values(heard.encoded)
    sound, padding = values[:, :frames], values[:, frames:]
    # Speech changes from one syllable to the next, and each token attends to its own moment.
    change = _size(sound[:, 4:] - sound[:, :-4]) / _size(padding) if frames > 4 else 0
    later_layers = heard.attention[min(len(values), len(heard.attention) - len(values)) :]
    focus = later_layers[:, :-1].max(axis=2).mean()
    return float(
        0.9 * _log_odds(heard.no_speech_probability)
        - 1.3 * _log_odds(heard.text_probability)
        + 1.1 * heard.entropies[0]
        + 2.1 * math.log(min(len(heard.sound) / SAMPLE_RATE, 5))
        - 5.8 * change
        - 1.3 * math.log(focus)
        + 0.3
    )


def english_doubt(entropies: Array, sound: Array) -> str | None:
    """For a model of English alone: a warning's code, if it is guessing at a clear voice.

    Noise makes it unsure too, but that shows in the sound. A few tokens prove less than many.
    """
    if not len(entropies) or entropies.mean() < _SURE:
        return None
    voiced, decibels = clarity(sound)
    guessing = entropies.mean() - 1.5 / math.sqrt(len(entropies)) + 2 * voiced - 2.9
    if guessing > 0.1 * max(21 - decibels, 0):
        return OTHER_LANGUAGE
    return LOW_CONFIDENCE if guessing > -0.4 else None


def is_in_another(languages: Languages, language: str, samples: int) -> bool:
    """For a model of many languages: whether this much sound is plainly not in this one."""
    is_enough = samples >= LANGUAGE_SECONDS * SAMPLE_RATE
    return is_enough and languages.get(language, 1) < 0.1 and max(languages.values()) > 0.35


def echoes(recogniser: Recogniser, heard: Hypothesis, settled: int) -> Sequence[int]:
    """The places of tokens that repeat the words before them, with no sound of their own."""
    spans, text = recogniser.vocabulary.words(heard.tokens), recogniser.vocabulary.text
    said = ["".join(words(text(heard.tokens[first:last]))) for first, last in spans]
    kept: list[int] = []
    echoed: list[int] = []
    for number in range(len(spans)):
        kept.append(number)
        for period in range(1, len(kept) // 2 + 1):
            earlier, later = kept[-2 * period : -period], kept[-period:]
            if said[earlier[-1]] != said[number] or spans[later[0]][0] < settled:
                continue
            if [said[n] for n in earlier] == [said[n] for n in later]:
                places = [[p for n in copy for p in range(*spans[n])] for copy in (earlier, later)]
                one, other = (heard.attention[:, copy].mean(axis=(0, 1)) for copy in places)
                cosine = (one * other).sum() / np.sqrt((one**2).sum() * (other**2).sum())
                # Once a loop has begun, the model grows sure of it.
                first = places[1][0]
                is_suspect = heard.log_probabilities[first] < _UNSURE or first - 1 in echoed
                if cosine > (_LIKE_SOUND if is_suspect else _SAME_SOUND):
                    echoed += places[1]
                    del kept[-period:]
                    break
    return echoed


def _size(values: Array) -> float:
    """The mean over the frames of their root mean square."""
    return float(np.sqrt(np.einsum("hfs,hfs->f", values, values) / values[:, 0].size).mean())


def _log_odds(probability: float) -> float:
    bounded = min(max(probability, 1e-4), 1 - 1e-4)
    return math.log(bounded / (1 - bounded))
