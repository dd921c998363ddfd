"""The fit of accuracy = exp(-(k * load + b))."""
