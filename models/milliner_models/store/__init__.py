"""The versioned store: `STORE/NAME/VERSION/` for files, `STORE/NAME/labels.json` for labels."""

from milliner_models.store.records import LIVE, Labels, Manifest
from milliner_models.store.store import Store

__all__ = ["LIVE", "Labels", "Manifest", "Store"]
