"""A folder and the user's choices -> the dataset, and the learner to fit on it."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, structs

from milliner_models.errors import InvalidInput
from milliner_models.importers.backbone import INVARIANT, TUNED, marks_of
from milliner_models.importers.vision.pixels import Pixels
from milliner_models.importers.vision.resnet.reading import read_resnet
from milliner_models.importers.vision.resnet.weights import ResNet
from milliner_models.inputs.media.batches import Media
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.schema import AudioInput, ImageInput, Input, Target, tag_of
from milliner_models.steps.backbone import Backbone
from milliner_models.store import Store
from milliner_training.core.examples import Dataset
from milliner_training.core.learner import Learner
from milliner_training.core.registry import make_learner
from milliner_training.data.media import sound
from milliner_training.data.media.file_choice import MEDIA_KINDS
from milliner_training.data.media.files import LabelledFiles
from milliner_training.data.media.reading import read_dataset
from milliner_training.data.media.sizing import NETWORK_SIDE, PictureSample, sample_folder
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.media.fine_tuning import FineTuner, Tuning
from milliner_training.learners.media.head import CachingBackbone, HeadLearner
from milliner_training.learners.media.learners import MediaNetwork
from milliner_training.learners.networks.cnn import CNN
from milliner_training.learners.networks.mlp import MLP
from milliner_training.pipeline.media.sound_choice import sound_learner
from milliner_training.pipeline.media.warm_start import (
    DEFAULT_BACKBONE_SIZE,
    QUICK_BACKBONE,
    backbone_in,
    default_backbone,
    load_start_model,
    without_seen_test_rows,
)

_Settings = TypeVar("_Settings", bound=msgspec.Struct)

_LEAST_BACKBONE_SIDE = 96
# λ for each feature: a head has far more weights than most folders have pictures.
_HEAD_ALPHA = 0.02
# A tuned backbone makes its own examples look far easier than new ones will be.
_TUNED_HEAD_ALPHA = 0.2


class FolderSettings(msgspec.Struct, frozen=True):
    """The settings that are not the network's own. docs/pictures-and-sound.md explains them."""

    size: Annotated[int, Meta(ge=8, le=1024)] | None = None
    fit: Literal["stretch", "crop", "ink"] | None = None
    seconds: Annotated[float, Meta(ge=0.25, le=60)] | None = None
    train: Literal["head", "all"] | None = None
    pixels: Pixels = "imagenet"


def plan_folder(
    files: LabelledFiles,
    *,
    kind: str,
    settings: Mapping[str, object],
    start_from: str | None,
    augment: bool,
    store: Store,
    inherit: tuple[Input, Target] | None,
    say: Callable[[str], None],
    previewing: bool = False,
    deadline: float | None = None,
) -> tuple[Dataset, Learner]:
    """A preview trains nothing, so it reads photos at a backbone's size without fetching one."""
    if kind not in MEDIA_KINDS:
        raise InvalidInput(
            f"Pictures and recordings train one of {', '.join(MEDIA_KINDS)}; {kind} is for tables."
        )
    folder_settings, network_settings = _split_settings(settings, FolderSettings)
    live_input, live_output = inherit or (None, None)
    sample = sample_folder(files)
    start = load_start_model(start_from, folder_settings.pixels, store, say) if start_from else None
    _check_choices(sample, folder_settings, start, start_from)
    drawings = (folder_settings.fit or getattr(live_input, "fit", None)) == "ink"
    photos = isinstance(sample, PictureSample) and sample.are_photos and not drawings
    size = None
    if photos and kind == "auto" and not start:
        if previewing:
            size = DEFAULT_BACKBONE_SIZE
        else:
            start = default_backbone(store, say)

    if backbone := _backbone_of(start):
        size = backbone.height, backbone.width
    input = _input(sample, folder_settings, start, size, live_input)
    learner: Learner
    head_only = folder_settings.train == "head"
    tuning = None
    if backbone and folder_settings.train == "all":
        tuning, network_settings = _split_settings(network_settings, Tuning)
    network = make_learner(
        ("linear" if backbone else "cnn") if kind == "auto" else kind, network_settings
    )
    assert isinstance(network, Linear | MLP | CNN)
    if backbone:
        assert isinstance(input, ImageInput)
        alpha = _TUNED_HEAD_ALPHA if tuning else _HEAD_ALPHA
        learner = _head_learner(network, _sized(backbone, input), augment, alpha)
        if tuning:
            learner = FineTuner(head=learner, resnet=_resnet_of(backbone), tuning=tuning)
    elif isinstance(input, AudioInput):
        learner = sound_learner(network, input, start, len(files), is_auto=kind == "auto")
        learner = structs.replace(learner, augment=augment, head_only=head_only)
    else:
        trained = start.predictor if start else None
        learner = MediaNetwork(learner=network, augment=augment, start=trained, head_only=head_only)
    kept = ", as live takes them (--new-schema chooses afresh)" if input is live_input else ""
    say(f"Reading {len(files):,} files as {_described(input)}{kept}.")
    dataset = read_dataset(files, input, live_output, deadline)
    if start_from and (not backbone or TUNED in marks_of(backbone)):
        dataset = without_seen_test_rows(dataset, start_from, store)
    return dataset, learner


def _head_learner(
    network: Linear | MLP | CNN, backbone: Backbone, augment: bool, alpha: float
) -> HeadLearner:
    if isinstance(network, CNN):
        raise InvalidInput("A backbone takes a linear or an mlp head, not a cnn.")
    if isinstance(network, Linear) and network.alpha is None:
        network = structs.replace(network, alpha=alpha * sum(backbone.features))
    caching = CachingBackbone(*structs.astuple(backbone))
    copies_help = augment and INVARIANT not in marks_of(backbone)
    return HeadLearner(learner=network, backbone=caching, augment=copies_help)


def _resnet_of(backbone: Backbone) -> ResNet:
    if resnet := backbone.resizable and read_resnet(backbone.graph.tobytes()):
        return resnet
    raise InvalidInput(
        "Of backbones, only a plain or a wide ResNet can have every layer trained: add "
        f"--from {QUICK_BACKBONE}, or leave out train=all."
    )


def _split_settings(
    settings: Mapping[str, object], kind: type[_Settings]
) -> tuple[_Settings, dict[str, object]]:
    """Those of this kind, and the others."""
    try:
        own = msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"A setting is not valid: {str(error).replace('`$.', '`')}.") from error
    return own, {key: settings[key] for key in settings if key not in kind.__struct_fields__}


def _backbone_of(start: Description | None) -> Backbone | None:
    return backbone_in(start.predictor) if start else None


def _check_choices(
    sample: PictureSample | list[Array],
    folder_settings: FolderSettings,
    start: Description | None,
    name: str | None,
) -> None:
    pictures = isinstance(sample, PictureSample)
    holds = "pictures" if pictures else "recordings"
    if start and not isinstance(start.input, ImageInput if pictures else AudioInput):
        raise InvalidInput(f"{name} takes {tag_of(start.input)} input; the folder holds {holds}.")
    for setting in ("seconds",) if pictures else ("size", "fit"):
        if getattr(folder_settings, setting):
            raise InvalidInput(f"The setting {setting!r} does not apply to {holds}.")
    if folder_settings.train and not start:
        raise InvalidInput(
            "The setting 'train' needs a model to start from; name it with --from"
            f"{f', such as {QUICK_BACKBONE}' * pictures}."
        )
    if start and not _backbone_of(start) and (folder_settings.size or folder_settings.seconds):
        raise InvalidInput(f"A network that starts from {name} keeps that model's input size.")


def _input(
    sample: PictureSample | list[Array],
    folder_settings: FolderSettings,
    start: Description | None,
    backbone_size: tuple[int, int] | None,
    live: Input | None,
) -> Media:
    """Apps that run live's ONNX file themselves are built for its input, so that is kept."""
    if start and not backbone_size:
        assert isinstance(start.input, Media)
        input = start.input
    elif not isinstance(sample, PictureSample):
        keep = isinstance(live, AudioInput) and not folder_settings.seconds
        input = (
            live
            if keep and isinstance(live, Media)
            else sound.input_for(sample, folder_settings.seconds)
        )
    elif (
        isinstance(live, ImageInput)
        and not folder_settings.size
        and (backbone_size or live.height * live.width <= (2 * NETWORK_SIDE) ** 2)
    ):
        input = live
    elif backbone_size:
        input = sample.input_for_backbone(backbone_size, folder_settings.size)
    elif folder_settings.fit == "ink":
        input = ImageInput(folder_settings.size or 28, folder_settings.size or 28, 1)
    else:
        input = sample.input_for_network(folder_settings.size)
    if isinstance(sample, PictureSample) and input is not live and (levels := sample.levels()):
        input = structs.replace(input, levels=levels)
    if isinstance(input, AudioInput) and not input.windowed:
        return structs.replace(input, windowed=True)
    return structs.replace(input, fit=folder_settings.fit) if folder_settings.fit else input


def _sized(backbone: Backbone, input: ImageInput) -> Backbone:
    """Small pictures are enlarged, though not so far that a ResNet would see only blur."""
    if not backbone.resizable:
        return backbone
    scale = max(1, _LEAST_BACKBONE_SIDE / max(input.height, input.width))
    height, width = (max(round(side * scale), 32) for side in (input.height, input.width))
    return structs.replace(backbone, height=height, width=width)


def _described(input: Media) -> str:
    if isinstance(input, AudioInput):
        return f"clips of {input.samples / input.sample_rate:g} s at {input.sample_rate:,} Hz"
    colour = "grey" if input.channels == 1 else "colour"
    return f"{colour} pictures of {input.width} by {input.height} pixels ({input.fit})"
