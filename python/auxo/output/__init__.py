"""The output folder: what is in it, and how it is written without harming what was there."""
