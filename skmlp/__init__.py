"""Fast, accurate multilayer perceptrons as plain scikit-learn estimators."""
