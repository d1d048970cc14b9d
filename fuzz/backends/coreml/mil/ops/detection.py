"""Non-maximum suppression."""

import numpy as np

from ..errors import InvalidProgram
from ..registry import IOS17, Array, Context, op


@op
def non_maximum_suppression(
    context: Context,
    boxes: Array,
    scores: Array,
    iou_threshold: Array,
    max_boxes: Array,
    score_threshold: Array | float = -np.inf,
    per_class_suppression: Array | bool = False,
) -> tuple[Array, ...]:
    """A box has the score and class of its best class. Unused slots hold zeros, and the index -1."""
    boxes_last = context.opset >= IOS17
    if boxes_last:
        boxes, scores = boxes.swapaxes(1, 2), scores.swapaxes(1, 2)
    if boxes.shape != (*scores.shape[:2], 4):
        raise InvalidProgram(f"boxes of shape {boxes.shape} for scores of shape {scores.shape}")
    indices = np.full((len(boxes), int(max_boxes)), -1)
    for item, (own_boxes, own_scores) in enumerate(zip(boxes, scores, strict=True)):
        best = own_scores.max(axis=1)
        classes = own_scores.argmax(axis=1) * bool(per_class_suppression)
        order = np.argsort(-best, kind="stable")
        left = order[best[order] >= score_threshold]
        for slot in range(int(max_boxes)):
            if not left.size:
                break
            chosen, left = left[0], left[1:]
            indices[item, slot] = chosen
            overlapping = _overlap(own_boxes[chosen], own_boxes[left]) > iou_threshold
            left = left[~(overlapping & (classes[left] == classes[chosen]))]
    used = indices[..., None] >= 0
    kept = [np.where(used, np.take_along_axis(values, indices[..., None], 1), 0) for values in (boxes, scores)]
    if boxes_last:
        return kept[0].swapaxes(1, 2), kept[1].swapaxes(1, 2), indices
    return kept[0], kept[1], indices, used.sum((1, 2))


def _overlap(box: Array, others: Array) -> Array:
    """Intersection over union. A box is its centre, then its width and height."""
    lower = np.maximum(box[:2] - box[2:] / 2, others[:, :2] - others[:, 2:] / 2)
    upper = np.minimum(box[:2] + box[2:] / 2, others[:, :2] + others[:, 2:] / 2)
    shared = np.maximum(upper - lower, 0).prod(axis=1)
    return shared / (box[2:].prod() + others[:, 2:].prod(axis=1) - shared)
