"""A fit in words that can go in a paper. They are made from its tables, so a saved fit says the same."""
