"""torch-ttnn's options, its stages, and what it lowers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fuzz.backends.protocol import Arithmetic, Fault, Launch, Option, Phase, Program, Stage, Status
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.torch_ttnn import rules
from fuzz.backends.ttnn.backend import profile_for
from fuzz.backends.ttnn.installation import Installation, installation_of
from fuzz.backends.ttnn.modes import Tenstorrent
from fuzz.case.model import Case, full_name
from fuzz.case.profile import Profile
from fuzz.environments.python import Environment, installed_version, torch_version

VERSION = "0.5.6"  # its last release
#: What passes/lowering/to_tt_pass.py takes, as it is or once torch has decomposed it.
_LOWERED = """
    abs acos acosh adaptive_avg_pool2d add.Tensor addcmul addmm all arange arange.start arange.start_step argmax argmin
    asin asinh atan atan2 atanh avg_pool2d baddbmm batch_norm bitwise_not bmm cat ceil chunk clamp clamp_min clone
    constant_pad_nd conv1d conv2d cos cosh cumsum div.Tensor elu embedding eq.Scalar eq.Tensor erf exp expand expm1
    fill.Scalar flatten.using_ints floor full full_like gelu gt.Scalar hardsigmoid hardswish hardtanh isinf isnan
    layer_norm leaky_relu linear log log10 log1p log2 log_softmax.int logical_not lt.Scalar masked_fill.Scalar matmul
    max_pool2d maximum mean.dim minimum mm mul.Tensor narrow ne.Scalar neg new_zeros ones pad permute pow.Tensor_Scalar
    reciprocal relu remainder.Scalar repeat reshape roll round round.decimals rsqrt rsub.Scalar select.int sigmoid sign
    silu sin sinh slice.Tensor slice_scatter softmax.int split.Tensor sqrt squeeze squeeze.dim stack sub.Tensor sum t
    tan tanh to.dtype transpose.int tril trunc unflatten.int unsqueeze view where.self zeros zeros_like
"""
OPS = frozenset(full_name(name) for name in _LOWERED.split())
#: Of its declared requirements, it imports only torch and graphviz.
ENVIRONMENT = Environment("torch-ttnn", VERSION, ("3.12",), ("graphviz==0.21",), with_requirements=False)


def _is_beside_us() -> bool:
    return installed_version(ENVIRONMENT.package) == VERSION


class TorchTTNN(Tenstorrent):
    name = "torch-ttnn"
    summary = "Tenstorrent's deprecated backend for torch.compile, with its own lowering to ttnn"
    rules = rules.RULES

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return self.device_options(spec) | {"ttnn": Option((), local=True)}

    def ttnn_of(self, spec: Spec) -> Installation:
        if spec.release not in (None, VERSION):
            raise BackendError(f"{self.name}@{spec.release}: only {VERSION} runs; choose its ttnn with ttnn=VERSION")
        return installation_of(spec.options.get("ttnn") or None)

    def status(self, spec: Spec) -> Status:
        device = super().status(spec)
        if (ours := installed_version(ENVIRONMENT.package)) and ours != VERSION and not spec.release:
            return Status(False, ours, advice=f"only {VERSION} runs; upgrade, or name {self.name}@{VERSION}")
        if device.version and not (_is_beside_us() or ENVIRONMENT.installed):
            return Status(False, VERSION, advice=self.install_advice(spec))
        caveat = "; ".join(filter(None, [f"on ttnn {device.version}, with shims", device.caveat]))
        return replace(device, version=VERSION, caveat=caveat if device.ready else "")

    def install_advice(self, spec: Spec, **options: str) -> str:
        if "ttnn" in spec.options:
            options["ttnn"] = spec.options["ttnn"]
        return super().install_advice(spec, **options)

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        super().install(spec, say)
        if not _is_beside_us():
            ENVIRONMENT.install(say)

    def releases(self) -> list[str]:
        return [VERSION]

    def launch(self, spec: Spec) -> Launch:
        folders = [] if _is_beside_us() else [str(ENVIRONMENT.folder)]
        return replace(self.launch_of(spec, f"{__package__}.start:Compiler", *folders), lifetime=500)

    def stages(self, spec: Spec) -> Sequence[Stage]:
        device = {key: spec.options[key] for key in ("mode", "arch")}
        alone = Spec("ttnn", spec.options.get("ttnn"), device | {"dtype": "bfloat16"})
        return (
            Stage(rules.CAPTURE, Phase.CAPTURE, "torch", torch_version()),
            Stage(rules.LOWER, Phase.LOWER, self.name, VERSION),
            Stage(rules.CALL, Phase.LOWER, self.name, VERSION),
            Stage(rules.RUN, Phase.RUN, "ttnn", self.ttnn_of(spec).version, shared_with=str(alone)),
        )

    def profile(self, spec: Spec) -> Profile:
        profile = profile_for(spec.options["mode"], OPS, integers=False)
        return replace(profile, max_rank=5, empty=min(profile.empty, 0.02))

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        """passes/lowering/add_data_move_pass.py stores every float as bfloat16."""
        return Arithmetic("bfloat16", int_bits=32)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.torch_ttnn.reproducer import test_source  # needs torch, which a declaration must not import

        return Program("python", test_source(fault))
