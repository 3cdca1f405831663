"""The compiled sampler. It works on ages in [0, 1] and an outcome on the scale of a z-score."""
