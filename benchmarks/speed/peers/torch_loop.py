"""An eager torch loop with fused Adam: data on the device, no loader, no reading of the loss."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.speed.workloads import ALPHA, LEARNING_RATE, Data, Fit, Predictor, Shape


def prepare(shape: Shape, data: Data, device: str = "cpu") -> Fit:
    """One whole fit."""
    binary = shape.n_classes == 2
    loss = functional.binary_cross_entropy_with_logits if binary else functional.cross_entropy

    def fit() -> Predictor:
        X, y = torch.from_numpy(data.X).to(device), torch.from_numpy(data.y).to(device)
        if binary:
            y = y[:, None].to(X.dtype)
        linears = [_linear(*layer).to(device) for layer in shape.initial_layers(data.X.dtype)]
        modules = [module for linear in linears for module in (linear, nn.ReLU(inplace=True))]
        model = nn.Sequential(*modules[:-1])
        groups = [
            {"params": [each.weight for each in linears], "weight_decay": ALPHA / shape.batch_size},
            {"params": [each.bias for each in linears]},
        ]
        optimizer = torch.optim.Adam(groups, lr=LEARNING_RATE, fused=True)
        torch.manual_seed(0)
        for _ in range(shape.epochs):
            for rows in torch.randperm(len(X), device=device).split(shape.batch_size):
                optimizer.zero_grad()
                loss(model(X.index_select(0, rows)), y.index_select(0, rows)).backward()
                optimizer.step()
        if X.is_cuda:
            torch.cuda.synchronize(device)

        @torch.inference_mode()
        def predict(rows: np.ndarray) -> np.ndarray:
            logits = model(torch.from_numpy(rows).to(device)).cpu().numpy()
            return logits[:, 0] > 0 if binary else logits.argmax(axis=1)

        return predict

    return fit


def _linear(weights: np.ndarray, biases: np.ndarray) -> nn.Linear:
    # On the meta device the layer draws no weights of its own.
    linear = nn.Linear(*weights.shape, device="meta")
    linear.weight = nn.Parameter(torch.from_numpy(weights.T.copy()))
    linear.bias = nn.Parameter(torch.from_numpy(biases))
    return linear
