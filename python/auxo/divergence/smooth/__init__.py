"""The smooth model: curves of any shape, which answer for themselves and check every broken line."""
