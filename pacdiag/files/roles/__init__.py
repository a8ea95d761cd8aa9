"""Which columns and arrays are the ids, the labels, the groups and the predictions.

Every function here is a pure function of a file and the options. `assign.assign_roles` gathers
their answers into one frozen `Roles`.
"""
