"""An example backend: torch's ONNX exporter, followed by ONNX Runtime on the CPU.

The main process imports this file and must not load torch or onnxruntime, so only `worker` imports them.
"""

import importlib.metadata
from collections.abc import Callable, Mapping

import fuzz


class Onnx(fuzz.Backend):
    name = "onnx"
    summary = "torch.onnx.export, run by ONNX Runtime"
    rules = (
        fuzz.Rule("unchecked", "torch.export comes before any ONNX code", type="TorchExportError"),
        fuzz.Rule("unsupported", "the exporter's registry lacks the op", message="No ONNX function found"),
        fuzz.Rule("unsupported", "ONNX Runtime's status for a missing kernel", message="NOT_IMPLEMENTED"),
    )

    def options(self, spec: fuzz.Spec) -> Mapping[str, fuzz.Option]:
        return {"optimise": fuzz.Option(("yes", "no"), weights=(3, 1))}

    def status(self, spec: fuzz.Spec) -> fuzz.Status:
        if spec.release:
            return fuzz.Status(False, advice="it runs the installed onnxruntime only")
        return fuzz.Status(True, importlib.metadata.version("onnxruntime"), "native")

    def launch(self, spec: fuzz.Spec) -> fuzz.Launch:
        return fuzz.Launch(fuzz.python_worker("fuzz_onnx:worker"))


def worker() -> Callable[[fuzz.Request], fuzz.Observation]:
    import onnxruntime
    import torch

    def observe(request: fuzz.Request) -> fuzz.Observation:
        if request.case.tracked:
            return fuzz.Observation(limit="an inference session computes no gradients")
        module, optimise = fuzz.CaseModule(request.case), request.options["optimise"] == "yes"
        names = [f"input{index}" for index in range(len(request.case.inputs))]
        try:
            program = torch.onnx.export(module, module.example_inputs(), input_names=names, optimize=optimise)
        except Exception as error:
            cause = error if type(error).__name__ == "TorchExportError" else error.__cause__ or error
            return fuzz.Observation(failure=fuzz.failure_from(cause, "export", "onnx"))
        assert program is not None
        feed = {name: tensor.numpy() for name, tensor in zip(names, module.example_inputs(), strict=True)}
        try:
            session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
            outputs = session.run(None, {arg.name: feed[arg.name] for arg in session.get_inputs()})
        except Exception as error:
            return fuzz.Observation(failure=fuzz.failure_from(error, "run", "onnxruntime"))
        return fuzz.Observation([fuzz.from_torch(torch.from_numpy(output)) for output in outputs])

    return observe
