"""The data plane: who may call, which version answers and where it runs. It knows no HTTP."""
