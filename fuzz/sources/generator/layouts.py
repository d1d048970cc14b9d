"""Gives the tensors of a finished case the layouts of real models: channels-last, transposed, sliced, expanded."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from fuzz.case import strides
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Role, Tensor
from fuzz.case.profile import Profile
from fuzz.case.strides import Layout
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.run import run_case
from fuzz.sources.fitting import checked_run
from fuzz.sources.generator.choices import Choices

_BY_RANK = {4: Layout.CHANNELS_LAST, 5: Layout.CHANNELS_LAST_3D}
#: Whose memory format is converted: the input's, the model's as by `model.to(memory_format=...)`, or both.
_CONVERTED = ((Role.INPUT,), (Role.INPUT, Role.CONSTANT), (Role.CONSTANT,))
_CHANNELS_LAST = 0.6  # the share of channels-last among the layouts of a case that has an image
#: A kernel may sum in another order on other strides. This only has to catch results that depend on the layout.
_TOLERANCE = 1e-2


def with_layouts(choices: Choices, case: Case, profile: Profile) -> Case:
    """The case with some tensors not contiguous. It is unchanged if eager then rejects it or gives other results."""
    leaves = {name: tensor for name, tensor in case.tensors.items() if tensor.role != Role.STATE and tensor.size}
    if any(len(tensor.shape) in _BY_RANK for tensor in leaves.values()) and choices.chance(_CHANNELS_LAST):
        return in_channels_last(case, profile, choices.pick(_CONVERTED))
    options = {name: found for name, tensor in leaves.items() if (found := list(_layouts_for(tensor, case, profile)))}
    chosen = choices.shuffled(list(options))[: choices.one_of(1, 1, 2)]
    return _checked(case, {name: _laid_out(choices, leaves[name], choices.pick(options[name])) for name in chosen})


def in_channels_last(case: Case, profile: Profile, roles: tuple[Role, ...]) -> Case:
    """As `with_layouts`, for every image that has one of these roles."""
    images = {
        name: replace(tensor, strides=strides.unless_row_major(tensor.shape, strides.channels_last(tensor.shape)))
        for name, tensor in case.tensors.items()
        if tensor.role in roles and len(tensor.shape) in _BY_RANK
        if _is_taken(_BY_RANK[len(tensor.shape)], tensor, profile)
    }
    return _checked(case, images)


def _is_taken(layout: Layout, tensor: Tensor, profile: Profile) -> bool:
    return tensor.role != Role.INPUT or layout in profile.input_layouts


def _layouts_for(tensor: Tensor, case: Case, profile: Profile) -> Iterator[Layout]:
    """Expanding repeats values, which integers may not do, since they may be indices that have to be distinct."""
    long_axes = len(_long_axes(tensor))
    fits = {
        Layout.TRANSPOSED: long_axes > 1,
        Layout.SLICED: long_axes > 0 and not tensor.varies(),
        Layout.EXPANDED: long_axes > 0 and not (case.calls or tensor.varies() or kind(tensor.dtype) == "int"),
    }
    return (layout for layout, is_fit in fits.items() if is_fit and _is_taken(layout, tensor, profile))


def _long_axes(tensor: Tensor) -> list[int]:
    return [axis for axis, size in enumerate(tensor.shape) if size > 1]


def _laid_out(choices: Choices, tensor: Tensor, layout: Layout) -> Tensor:
    shape, axes = tensor.shape, choices.shuffled(_long_axes(tensor))
    if layout == Layout.TRANSPOSED:
        return replace(tensor, strides=strides.transposed(shape, *axes[:2]))
    if layout == Layout.SLICED:  # the first half along the outermost axis would be contiguous
        step = 2 if axes[0] == min(axes) else choices.one_of(2, 1)
        return replace(tensor, strides=strides.sliced(shape, axes[0], step))
    tensor = replace(tensor, strides=strides.expanded(shape, axes[0]))
    repeated = from_torch(to_torch(tensor))
    return replace(tensor, data=repeated.data, bytes=repeated.bytes)


def _checked(case: Case, changed: dict[str, Tensor]) -> Case:
    """The case with these tensors, if it gives what it would with contiguous copies of them.

    `view` needs certain strides, and `as_strided` reads them. Where one of eager's own kernels is wrong on a layout,
    every backend would seem to be.
    """
    if all(tensor.strides is None for tensor in changed.values()):
        return case
    strided = replace(case, tensors=case.tensors | changed)
    copies = {name: replace(tensor, strides=None) for name, tensor in changed.items()}
    contiguous = replace(case, tensors=case.tensors | copies)
    if any(0 in (tensor.strides or ()) for tensor in changed.values()) and not _has_plain_results(contiguous):
        return case
    try:
        pairs = list(zip(_results(strided), _results(contiguous), strict=True))
    except CaseError:
        return case
    return strided if all(_is_close(*pair) for pair in pairs) else case


def _has_plain_results(case: Case) -> bool:
    """Repeated values can make a variance zero, or a selection empty."""
    eager = checked_run(case)
    return eager is not None and all(array.size for array in eager.types.values())


def _results(case: Case) -> list[torch.Tensor]:
    first = run_case(case)
    gradients = [gradient for gradient in first.gradients.values() if gradient is not None]
    return [*(output for run in (first, *first.later) for output in run.outputs), *gradients]


def _is_close(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if not (actual.is_floating_point() or actual.is_complex()):
        return actual.equal(expected)
    return torch.allclose(actual, expected, _TOLERANCE, _TOLERANCE, equal_nan=True)
