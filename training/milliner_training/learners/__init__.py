"""The kinds of model. Each is a `Learner`, which `core/registry.py` names."""
