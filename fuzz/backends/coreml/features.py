"""Converts between a program's arrays and the features that `predict()` takes and returns."""

from typing import Any

import numpy as np
from coremltools.proto.FeatureTypes_pb2 import ArrayFeatureType, ImageFeatureType

from fuzz.backends.coreml.mil.registry import Array

# `predict()` takes fp16 as float32.
_FED_AS = {"INT32": np.int32, "INT8": np.int8, "DOUBLE": np.float64}


def as_feature(value: Any, described: Any) -> Any:
    """A copy in the form that `predict()` takes. None if the feature is an image that cannot hold these values."""
    if described.type.HasField("multiArrayType"):
        name = ArrayFeatureType.ArrayDataType.Name(described.type.multiArrayType.dataType)
        return np.array(value, _FED_AS.get(name, np.float32), order="C")
    from PIL import Image  # here, since an older release's environment has no Pillow

    if isinstance(value, Image.Image):
        return value
    space, planes = described.type.imageType.colorSpace, value.reshape(-1, *value.shape[-2:])
    if space == ImageFeatureType.GRAYSCALE_FLOAT16:
        return Image.fromarray(planes[0].astype(np.float32))
    if not np.array_equal(planes, np.clip(np.rint(planes), 0, 255)):
        return None
    pixels = np.moveaxis(planes[::-1] if space == ImageFeatureType.BGR else planes, 0, -1).astype(np.uint8, order="C")
    return Image.fromarray(pixels[..., 0] if space == ImageFeatureType.GRAYSCALE else pixels)


def as_array(value: Any, described: Any) -> Array:
    """An image becomes [1, channels, height, width], in its model's order of channels."""
    if not described.type.HasField("imageType"):
        return np.array(value)
    planes = np.moveaxis(np.atleast_3d(np.asarray(value, np.float32)), -1, 0)[:3]  # colour comes back as RGBA
    return np.array(planes[::-1] if described.type.imageType.colorSpace == ImageFeatureType.BGR else planes)[None]


def class_labels(spec: Any, function: str) -> list[str | int]:
    """A classifier's labels in the order of its probabilities. The dictionary from `predict()` loses that order."""
    encoded = spec.mlProgram.functions[function]
    classify = encoded.block_specializations[encoded.opset].operations[-1]
    tensors = [
        label.immediateValue.tensor
        for label in classify.inputs["classes"].arguments[0].value.immediateValue.list.values
    ]
    return [getattr(tensor, tensor.WhichOneof("value")).values[0] for tensor in tensors]
