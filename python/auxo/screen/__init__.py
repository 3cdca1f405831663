"""The one screen: rows and values that cannot be measurements. Nothing here corrects a value."""
