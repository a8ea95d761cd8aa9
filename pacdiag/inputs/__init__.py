"""Arrays and files become ``Predictions``. All guessing and validation end here."""
