"""One tiled pass turns ``Predictions`` into ``Scores``."""
