"""The tools with which hot loops are compiled. Kernels of any folder may hold their code."""
