"""The data plane: which versions are loaded, and where their work runs. It knows no HTTP."""
