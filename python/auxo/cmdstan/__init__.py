"""Building Stan programs and running them."""
