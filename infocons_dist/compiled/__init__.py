"""What the model families' kernels are built with. It knows neither family."""
