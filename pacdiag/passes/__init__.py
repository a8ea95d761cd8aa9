"""All reading of the class axis, one tile of examples at a time. Every pass enters `run_pass`."""
