"""Which columns and arrays are the ids, the labels, the groups and the predictions."""
