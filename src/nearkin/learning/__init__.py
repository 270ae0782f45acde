"""Functions of neighbours: votes, the choice of k, metric learning."""
