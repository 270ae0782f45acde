"""Calibrates probabilities and prediction intervals on leave-one-out votes."""
