"""The model of `PrototypeClassifier`: a few typical examples of each class, in place of the training rows."""
