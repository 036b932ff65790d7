"""Folders of pictures or recordings -> models."""

from milliner_training.media.planning import plan_folder
from milliner_training.media.preview import preview_augmentation
from milliner_training.media.reading import load_labelled_folder

__all__ = ["load_labelled_folder", "plan_folder", "preview_augmentation"]
