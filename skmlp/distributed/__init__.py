"""Train one model on rows that are spread over several processes or machines."""

from skmlp.distributed._fit import fit_mpi

__all__ = ["fit_mpi"]
