"""Edits of a user's own file, made from the calls of a trace."""

import runpy

import pytest
import torch

from fuzz.case.remedy import Change, RemedyKind
from fuzz.diagnose.mend.edits import edits_for
from fuzz.eager.places import short_path
from fuzz.remedies.catalogue import remedies_for
from fuzz.remedies.modes import apply_remedies

FILE = """\"\"\"A model.\"\"\"
import torch
import torch.nn.functional as F


class Model(torch.nn.Module):
    size, pool = 2, torch.nn.MaxPool2d(2)

    def forward(self, x):
        größe = x.sin(); return {}
"""
pytestmark = pytest.mark.filterwarnings("ignore")


def edited(tmp_path, change, expression):
    (path := tmp_path / "model.py").write_text(FILE.format(expression), encoding="utf-8")
    kind, op = change.split(":")
    seen, x = remedies_for([change := Change(RemedyKind(kind), op)]), torch.randn(1, 2, 4, 6)
    for _, remedy in seen:
        remedy.seen = []
    model = runpy.run_path(str(path))["Model"]
    torch.jit.trace(apply_remedies(model(), [remedy for _, remedy in seen]), x, check_trace=False)
    edits = edits_for(seen, {change: [f"{short_path(str(path))}:10 (Model)"]}, {change: "The fault."})
    assert path.read_text(encoding="utf-8") == FILE.format(expression)
    if edits is None:
        return None
    exec(text := edits.texts[str(path)], scope := {"__name__": "edited"})
    torch.testing.assert_close(scope["Model"]()(x), model()(x), atol=1e-4, rtol=1e-4)
    assert "\n-        größe" in edits.diff
    return text


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        ("omitted_arguments:max_pool2d", "F.max_pool2d(x.cos(), 2)", "F.max_pool2d(x.cos(), 2, stride=2)"),
        ("omitted_arguments:max_pool2d", "F.max_pool2d(x, self.size)", "F.max_pool2d(x, self.size, stride=self.size)"),
        ("positive_arguments:cumsum", "x.cos().cumsum(-2) + 1", "x.cos().cumsum(2) + 1"),
        ("factors_apart:sub", "torch.sub(x, größe, alpha=1.5) * 2", "torch.sub(x, größe * 1.5) * 2"),
        ("decomposition:addcmul", "2 * torch.addcmul(x, x, größe)", "2 * (x + x * 1 * größe)"),
        ("twin:__or__", "(x > 0) | (größe > 0)", "torch.logical_or(x > 0, größe > 0)"),
    ],
)
def test_a_short_rewrite_is_written_in_the_users_line(tmp_path, change, before, after):
    assert edited(tmp_path, change, before) == FILE.format(after)


def test_an_argument_is_never_computed_twice(tmp_path):
    text = edited(tmp_path, "definition:asinh", "x.cos().asinh()")
    assert text.endswith("return asinh_from_definition(x.cos())\n")
    assert "import torch.nn.functional as F\n\n\n# The fault.\ndef asinh_from_definition(input):" in text


def test_a_function_that_is_added_refuses_arguments_that_it_was_not_written_for(tmp_path):
    text = edited(tmp_path, "definition:upsample_bicubic2d", 'F.interpolate(x, scale_factor=2, mode="bicubic")')
    exec(text, scope := {"__name__": "edited"})
    with pytest.raises(AssertionError):
        scope["upsample_bicubic2d_from_definition"](torch.ones(1, 1, 2, 2), None, False, [3, 3])


def test_a_call_that_a_library_makes_has_no_edit(tmp_path):
    assert edited(tmp_path, "omitted_arguments:max_pool2d", "self.pool(x)") is None
