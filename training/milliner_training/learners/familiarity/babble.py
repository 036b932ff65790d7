"""Made-up speech with no words, from which a model of other sounds learns what a voice is like.

It is a source and a filter: pulses or hiss, shaped by resonances that move from sound to sound.
"""

import numpy as np

from milliner_models.spec.arrays import Array

_VOWEL, _NASAL, _FRICATIVE, _STOP = range(4)
# For each of those: how loud its voice is, and its hiss.
_VOICE, _HISS = np.array([1, 0.35, 0.03, 0.01]), np.array([0, 0, 1, 0.1])
# In hertz, the ranges of an adult's five lowest resonances.
_FORMANTS = ((300, 800), (850, 2200), (2300, 3000), (3300, 3800), (4300, 4800))
_FRAME_SECONDS, _SHORTEST_SOUND = 0.032, 0.03


def babble(random: np.random.Generator, samples: int, rate: int) -> Array:
    """One speaker, room and microphone. Some clips are a short phrase amid silence."""
    length = samples
    if random.random() < 0.4:
        length = min(samples, round(random.uniform(0.4, 3) * rate))
    clip = _voice(random, length, rate)
    if random.random() < 0.5:
        clip = _in_a_room(random, clip, rate)
    clip = np.pad(clip, ((samples - length) // 2, (samples - length + 1) // 2))
    clip += random.standard_normal(samples) * clip.std() * _gain(-random.uniform(15, 70))
    return np.asarray(clip / (2 * np.abs(clip).max() + 1e-9), np.float32)


def _voice(random: np.random.Generator, samples: int, rate: int) -> Array:
    frame = 1 << round(np.log2(rate * _FRAME_SECONDS))
    hop, hertz = frame // 2, np.fft.rfftfreq(frame, 1 / rate)
    times = np.arange(samples // hop + 3) * hop / rate

    # Vowels and consonants take turns, with a pause now and then.
    count = int(times[-1] / _SHORTEST_SOUND) + 4
    kinds = random.choice([_NASAL, _FRICATIVE, _STOP], count, p=[0.35, 0.3, 0.35])
    kinds[::2] = np.where(random.random(len(kinds[::2])) < 0.12, _STOP, _VOWEL)
    seconds = random.uniform(0.04, 0.11, count) * np.where(kinds == _VOWEL, 1.5, 1)
    seconds *= random.uniform(0.8, 1.7)
    is_pause = (random.random(count) < random.uniform(0.02, 0.12)) & (np.arange(count) > 1)
    seconds[is_pause] = random.uniform(0.15, 0.6, is_pause.sum())
    middles, sounding = seconds.cumsum() - seconds / 2, seconds.cumsum().searchsorted(times)

    def by_frame(values: Array) -> Array:
        return np.convolve(values[sounding], [0.15, 0.7, 0.15], "same")[:, None]

    def spectra(signal: Array) -> Array:
        frames = np.lib.stride_tricks.sliding_window_view(signal, frame)[::hop]
        return np.fft.rfft(frames * np.hanning(frame + 1)[:-1])

    tract = _vocal_tract(random, kinds, middles, times, hertz)
    tract *= (1 + (hertz / 500) ** 2) ** (-0.5 * by_frame(kinds != _VOWEL))
    tract /= np.sqrt(np.square(tract).mean(axis=1, keepdims=True))
    teeth = np.log((hertz + 50) / random.uniform(2500, 7000, count)[sounding, None]) / 0.45
    loudness = _gain(random.normal(0, random.uniform(2, 6), count)) * ~is_pause
    hissing = _HISS[kinds] * _gain(random.uniform(-12, 0, count) + random.uniform(-22, -2))

    pulses = _pulses(random, middles, (len(times) + 1) * hop, rate)
    voiced = spectra(pulses) * (tract * by_frame(loudness * _VOICE[kinds]))
    hiss = spectra(random.standard_normal(len(pulses)))
    hiss *= np.exp(-0.5 * teeth**2) * by_frame(loudness * hissing)
    microphone = _gain(np.interp(np.log(hertz + 50), np.linspace(4, 9, 8), random.normal(0, 5, 8)))
    frames = np.fft.irfft((voiced + hiss) * microphone)
    return np.asarray((frames[1:, :hop] + frames[:-1, hop:]).ravel()[:samples])


def _vocal_tract(
    random: np.random.Generator, kinds: Array, middles: Array, times: Array, hertz: Array
) -> Array:
    """The gain at each moment and pitch. Resonances glide from one sound's to the next's."""
    size, gains = random.uniform(0.9, 1.2), np.ones((len(times), len(hertz)))
    for number, (low, high) in enumerate(_FORMANTS):
        targets = random.uniform(low, high, len(kinds))
        if number == 0:  # a closed mouth lowers it
            targets = np.where(kinds == _VOWEL, targets, random.uniform(200, 400, len(kinds)))
        squares = np.square(size * np.interp(times, middles, targets))[:, None]
        bandwidth = (50 + 30 * number) * random.uniform(0.7, 2)
        gains *= squares / np.sqrt((squares - hertz**2) ** 2 + (bandwidth * hertz) ** 2)
    higher_formants = (1 + (hertz / (4000 * size)) ** 2) ** 2.5
    tilt = (1 + (hertz / 200) ** 2) ** -random.uniform(0.3, 0.7)
    return np.asarray(gains * (higher_formants * tilt) + random.uniform(0.0003, 0.003))


def _pulses(random: np.random.Generator, middles: Array, samples: int, rate: int) -> Array:
    """The vocal folds, whose pitch wanders, with some breath."""
    tune = random.normal(0, random.uniform(0.06, 0.22), len(middles[::3]))
    tune += random.uniform(np.log(90), np.log(260))
    periods = rate / np.exp(np.interp(np.arange(samples) / rate, middles[::3], tune))
    phases = np.cumsum(1 / periods)
    pulses = np.sinc((phases - phases.round()) * periods) * np.sqrt(periods)
    return np.asarray(pulses - pulses.mean() + random.normal(0, random.uniform(0.02, 0.3), samples))


def _in_a_room(random: np.random.Generator, clip: Array, rate: int) -> Array:
    seconds = np.arange(0.4 * rate) / rate
    echoes = random.standard_normal(len(seconds)) * np.exp(-seconds / random.uniform(0.02, 0.07))
    echoes *= random.uniform(0.1, 0.7) / np.linalg.norm(echoes)
    echoes[0], size = 1, 1 << len(clip).bit_length()
    return np.fft.irfft(np.fft.rfft(clip, size) * np.fft.rfft(echoes, size))[: len(clip)]


def _gain(decibels: Array | float) -> Array:
    return np.asarray(10 ** (decibels / 20))
