# mypy: ignore-errors
"""Functions that a printed test carries. They are copied from this text, and are written as coremltools' tests are.

A public function with a MIL op's name computes that op, for which coremltools has no value inference. If it gets some
use wrong, no harm is done: a test is printed only if it gives the values that the evaluator gave.
"""

import sys

import coremltools.optimize.coreml as cto
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, types

KERNELS = {}


def predict(mlmodel, inputs):
    """Only macOS has a runtime, so elsewhere the converted program is folded."""
    main = mlmodel._mil_program.functions["main"]
    feed = {name: tensor.numpy() for name, tensor in zip(main.inputs, inputs, strict=True)}
    if sys.platform != "darwin":
        return fold(main, feed)
    found = mlmodel.predict({name: array.astype(np.float32) for name, array in feed.items()})
    return [found[output.name] for output in main.outputs]


def predict_on_image(mlmodel, inputs, layout):
    if sys.platform != "darwin":
        return predict(mlmodel, inputs)
    from PIL import Image

    main = mlmodel._mil_program.functions["main"]
    pixels = inputs[0][0].permute(1, 2, 0).to(torch.uint8).numpy()
    image = Image.fromarray(pixels[..., 0] if layout == "G" else pixels[..., :: -1 if layout == "BGR" else 1])
    found = mlmodel.predict(dict(zip(main.inputs, [image, *(tensor.numpy() for tensor in inputs[1:])], strict=True)))
    return [found[output.name] for output in main.outputs]


def weights_of(mlmodel):
    found = cto.get_weights_metadata(mlmodel, weight_threshold=15).values()
    return [weight.val.astype(np.float32) for weight in found]


def predict_in_turn(mlmodel, calls, state):
    """The last call's outputs, then the state. Only macOS has a runtime, so elsewhere the program is folded."""
    main = mlmodel._mil_program.functions["main"]
    names = [name for name in main.inputs if name not in state]
    feeds = [{name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)} for inputs in calls]
    if sys.platform != "darwin":
        state = {name: array.astype(np.float16) for name, array in state.items()}
        return [fold(main, feed | state) for feed in feeds][-1] + list(state.values())
    held = mlmodel.make_state()
    for name, value in state.items():
        held.write_state(name, value.astype(np.float32))
    for feed in feeds:
        found = mlmodel.predict({name: array.astype(np.float32) for name, array in feed.items()}, held)
    return [found[output.name] for output in main.outputs] + [held.read_state(name) for name in state]


def fold(main, feed):
    """Builds each op again on constants, so that coremltools' own value inference computes it."""
    known = {main.inputs[name]: value for name, value in feed.items()}

    def read(var):
        if isinstance(var, (list, tuple)):
            return [read(item) for item in var]
        return np.asarray(known[var], types.nptype_from_builtin(var.dtype))[()] if var in known else var.val

    with Function({}, opset_version=main.opset_version), np.errstate(all="ignore"):
        for op in (operation for operation in main.operations if operation.op_type != "const"):
            arguments = {name: read(var) for name, var in op.inputs.items()}
            if op.op_type in KERNELS:
                results = [KERNELS[op.op_type](**arguments)]
            else:
                built = getattr(mb, op.op_type)(**arguments)
                results = [output.val for output in (built if isinstance(built, (list, tuple)) else [built])]
            if any(result is None for result in results):
                raise NotImplementedError(op.op_type)  # it has no value inference: add it to KERNELS
            known.update(zip(op.outputs, results, strict=True))
    return [read(output) for output in main.outputs]


def read_state(input):
    return input.copy()


def coreml_update_state(state, value):
    state[...] = value
    return value


def _tensor(x):
    return torch.tensor(np.array(x, np.float32))


def _channels(vector, x):
    return np.reshape(vector, [-1] + [1] * (x.ndim - 2))


def _padded(x, extents, strides, pad_type, pad, value=0):
    pairs = np.reshape(pad, (-1, 2)) if pad_type == "custom" else np.zeros((x.ndim - 2, 2), int)
    if pad_type == "same":
        total = np.maximum(extents - 1 - (np.array(x.shape[2:]) - 1) % strides, 0)
        pairs = np.stack([total // 2, total - total // 2], 1)
    return _tensor(np.pad(x, [(0, 0), (0, 0), *pairs], constant_values=value))


def conv(x, weight, strides, pad_type, dilations, groups, pad=None, bias=0):
    padded = _padded(x, (np.array(weight.shape[2:]) - 1) * dilations + 1, strides, pad_type, pad)
    run = getattr(F, f"conv{x.ndim - 2}d")
    y = run(padded, _tensor(weight), None, strides.tolist(), 0, dilations.tolist(), int(groups))
    return y.numpy() + _channels(bias, x)


def conv_transpose(x, weight, strides, pad_type, dilations, groups, pad=None, bias=0, output_shape=None):
    run = getattr(F, f"conv_transpose{x.ndim - 2}d")
    y = run(_tensor(x), _tensor(weight), None, strides.tolist(), 0, 0, int(groups), dilations.tolist()).numpy()
    cuts = np.reshape(pad, (-1, 2)) if pad_type == "custom" else np.zeros((x.ndim - 2, 2), int)
    sizes = y.shape[2:] - cuts.sum(1) if output_shape is None else output_shape[2:]
    y = np.pad(y, [(0, 0), (0, 0), *((0, stride) for stride in strides)])
    return y[(..., *map(slice, cuts[:, 0], cuts[:, 0] + sizes))] + _channels(bias, x)


def max_pool(x, kernel_sizes, strides, pad_type, pad=None, ceil_mode=False):
    padded = _padded(x, kernel_sizes, strides, pad_type, pad, -np.inf)
    run = getattr(F, f"max_pool{x.ndim - 2}d")
    return run(padded, kernel_sizes.tolist(), strides.tolist(), ceil_mode=bool(ceil_mode)).numpy()


def avg_pool(x, kernel_sizes, strides, pad_type, pad=None, ceil_mode=False, exclude_padding_from_average=False):
    def means(x):
        padded = _padded(x, kernel_sizes, strides, pad_type, pad)
        run = getattr(F, f"avg_pool{x.ndim - 2}d")
        return run(padded, kernel_sizes.tolist(), strides.tolist(), ceil_mode=bool(ceil_mode)).numpy()

    return means(x) / (means(np.ones_like(x)) if exclude_padding_from_average else 1)


def batch_norm(x, mean, variance, epsilon, gamma=1, beta=0):
    y = (x - _channels(mean, x)) / np.sqrt(_channels(variance, x) + epsilon)
    return y * _channels(gamma, x) + _channels(beta, x)


def instance_norm(x, epsilon, gamma=1, beta=0):
    axes = tuple(range(2, x.ndim))
    y = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    return y * _channels(gamma, x) + _channels(beta, x)


def local_response_norm(x, size, alpha, beta, k):
    return F.local_response_norm(_tensor(x), int(size), float(alpha), float(beta), float(k)).numpy()


def silu(x):
    return x / (1 + np.exp(-x))


def upsample_bilinear(x, scale_factor_height, scale_factor_width, align_corners, half_pixel_centers=None):
    size = [int(x.shape[-2] * scale_factor_height), int(x.shape[-1] * scale_factor_width)]
    return F.interpolate(_tensor(x), size, mode="bilinear", align_corners=bool(align_corners)).numpy()


def upsample_nearest_neighbor(x, scale_factor_height, scale_factor_width):
    size = [int(x.shape[-2] * scale_factor_height), int(x.shape[-1] * scale_factor_width)]
    return F.interpolate(_tensor(x), size).numpy()


def pixel_shuffle(x, upscale_factor):
    return F.pixel_shuffle(_tensor(x), int(upscale_factor)).numpy()


def pixel_unshuffle(x, downscale_factor):
    return F.pixel_unshuffle(_tensor(x), int(downscale_factor)).numpy()


def one_hot(indices, one_hot_vector_size, axis, on_value, off_value):
    return np.moveaxis(np.where(np.equal.outer(indices, range(one_hot_vector_size)), on_value, off_value), -1, axis)


def gather_nd(x, indices, batch_dims=0, validate_indices=False):
    return x[tuple(np.moveaxis(indices, -1, 0))]


def scatter_nd(data, indices, updates, mode, validate_indices=False):
    y, index = data.copy(), tuple(np.moveaxis(indices, -1, 0))
    if mode == "update":
        y[index] = updates
    else:
        {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[mode].at(y, index, updates)
    return y


def scatter(data, indices, updates, axis, mode, validate_indices=False):
    y = scatter_nd(np.moveaxis(data, axis, 0), indices[:, None], np.moveaxis(updates, axis, 0), mode)
    return np.moveaxis(y, 0, axis)
