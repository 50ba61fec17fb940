"""Transformers that turn raw tables into a network's inputs."""

from skmlp.preprocessing._affine import AffineScaler
from skmlp.preprocessing._tabular import TabularPreprocessor

__all__ = ["AffineScaler", "TabularPreprocessor"]
