"""What is learned from neighbours: votes, their tuning and calibration, metrics, prototypes and densities."""
