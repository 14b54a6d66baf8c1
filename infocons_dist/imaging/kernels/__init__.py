"""The hot loops on images. Importing a module here compiles its kernels, or loads them from Numba's cache."""
