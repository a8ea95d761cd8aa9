"""All reading of the class axis, one tile of examples at a time."""
