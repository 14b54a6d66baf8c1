"""The flat search's hot loops. Importing a module here compiles its kernels, or loads them from Numba's cache."""
