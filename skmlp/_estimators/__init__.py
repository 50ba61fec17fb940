"""scikit-learn's protocol: parameters, presets, tables, labels and saved state."""
