"""The model of `AutoClassifier` and `AutoRegressor`: a learned distance and vote on a raw table."""
