"""Pure functions of ``Scores``. They open no file and print nothing."""
