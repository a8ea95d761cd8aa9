"""The machinery that runs any training method. It imports none of them."""
