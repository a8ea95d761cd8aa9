"""One file per loss. The measures and the bounds ask a `Loss`, and never test its name."""
