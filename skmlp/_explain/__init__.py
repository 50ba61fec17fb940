"""SHAP values and feature importances, and the summary of the training rows that they need."""
