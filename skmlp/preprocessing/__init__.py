"""Transformers that turn raw tables into a network's inputs, and the embedding that follows."""

from skmlp.preprocessing._affine import AffineScaler
from skmlp.preprocessing._embedding import Embedding
from skmlp.preprocessing._tabular import TabularPreprocessor

__all__ = ["AffineScaler", "Embedding", "TabularPreprocessor"]
