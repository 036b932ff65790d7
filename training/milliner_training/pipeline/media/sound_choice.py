"""Which learner a folder of recordings gets."""

from milliner_models.errors import InvalidInput
from milliner_models.spec.description import Description
from milliner_models.spec.schema import AudioInput
from milliner_models.spec.step import Step
from milliner_models.steps.calibrate import uncalibrated
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.log_mel import LogMel
from milliner_models.steps.sound_statistics import SoundStatistics
from milliner_training.data.media import sound
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.media.sound import SoundLearner
from milliner_training.learners.networks.cnn import CNN
from milliner_training.learners.networks.mlp import MLP

# A cnn hears the order of a word's sounds, which statistics blur. On long windows it is slow, and
# from few recordings it learns little.
_LONGEST_CNN_SECONDS, _FEWEST_CNN_FILES = 2.0, 200


def sound_learner(
    network: Linear | MLP | CNN,
    input: AudioInput,
    start: Description | None,
    files: int,
    is_auto: bool,
) -> SoundLearner:
    """For `auto`, `network` is a cnn with the user's settings. Any but λ make it take part."""
    log_mel, trained = _parts_of(start) if start else (sound.log_mel_for(input.sample_rate), None)
    rate = input.sample_rate
    statistics = sound.statistics_for(log_mel, input.samples)
    is_blend = start is not None and any(isinstance(s, Average) for s in start.predictor.walk())
    if is_auto and (is_blend or not trained):
        assert isinstance(network, CNN)
        suits_cnn = input.samples <= _LONGEST_CNN_SECONDS * rate and files >= _FEWEST_CNN_FILES
        is_asked_for = trained or network != CNN(alpha=network.alpha)
        return SoundLearner(
            learner=Linear(network.alpha),
            sample_rate=rate,
            log_mel=log_mel,
            statistics=statistics,
            partner=network if suits_cnn or is_asked_for else None,
            start=trained,
        )
    if isinstance(network, Linear) and trained:
        raise InvalidInput("To put a new output layer alone on a network: --set train=head.")
    return SoundLearner(
        learner=network,
        sample_rate=rate,
        log_mel=log_mel,
        statistics=None if trained or isinstance(network, CNN) else statistics,
        start=trained,
    )


def _parts_of(start: Description) -> tuple[LogMel, Step | None]:
    """Its log-mel step, and its network on the spectrogram. A head on statistics is no use."""
    first, *rest = uncalibrated(start.predictor).in_order()
    if not (isinstance(first, LogMel) and rest):
        raise InvalidInput("A network to start from must begin with a log-mel step.")
    for member in rest[0].members if isinstance(rest[0], Average) else [Chain(rest)]:
        if not isinstance(member.in_order()[0], SoundStatistics):
            return first, member
    return first, None
