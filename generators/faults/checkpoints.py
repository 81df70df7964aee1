"""Weights that differ slightly from a model's own."""

import numpy as np

from generators.model import Array, Conv, Model

Weights = dict[str, Array]

_CHANGE = 0.05  # the largest relative change of a weight since the earlier checkpoint
_NEVER = -30.0  # a bias at which a class is never detected


def earlier(model: Model) -> Weights:
    random = np.random.RandomState(model.seed)
    return {
        name: (value * random.uniform(1 - _CHANGE, 1 + _CHANGE, value.shape)).astype("f4")
        for name, value in sorted(model.weights.items())
    }


def dead_class(model: Model) -> Weights:
    weights, columns = _copy(model), model.spec.classes + 1
    for head in _class_heads(model):
        weights[head.bias][columns - 1 :: columns] = _NEVER
    return weights


def swapped_classes(model: Model) -> Weights:
    weights, columns = _copy(model), model.spec.classes + 1
    for name in {name for head in _class_heads(model) for name in (head.kernel, head.bias)}:
        by_class = weights[name].reshape(-1, columns)
        by_class[:, [1, 2]] = by_class[:, [2, 1]]
    return weights


def dead_map(model: Model) -> Weights:
    weights, heads = _copy(model), _class_heads(model)
    if heads[0].scope != heads[-1].scope:
        weights[heads[-1].bias].reshape(-1, model.spec.classes + 1)[:, 1:] = _NEVER
    else:  # the maps share their heads, so zero the batch norm that only this map has
        gamma, beta, *_ = _conv(model, heads[-1].source).statistics
        weights[gamma][:] = weights[beta][:] = 0
    return weights


def _copy(model: Model) -> Weights:
    return {name: values.copy() for name, values in model.weights.items()}


def _conv(model: Model, name: str) -> Conv:
    return next(layer for layer in model.layers if isinstance(layer, Conv) and layer.name == name)


def _class_heads(model: Model) -> list[Conv]:
    return [_conv(model, name) for name in model.class_layers]
