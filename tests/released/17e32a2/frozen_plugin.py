"""A plugin that follows docs/extending.md of release 17e32a2. Never edit it.

It stands in for a library whose `tanh` is wrong, which lacks `erf`, which fails on `cos`, and which widens floats.
"""

import fuzz


class OldStack(fuzz.Backend):
    name = "old-stack"
    summary = "a stand-in"
    by_default = False
    rules = (fuzz.Rule("unsupported", "its manual", message="no kernel"),)
    conventions = (
        fuzz.Convention(
            aspect="dtype",
            summary="it widens floats",
            source="its manual",
            explains=lambda difference: difference.actual.dtype == "float64",
        ),
    )

    def options(self, spec):
        return {"compiles": fuzz.Option(("once", "anew"), weights=(1, 0))}

    def status(self, spec):
        if spec.release:
            return fuzz.Status(False, advice="it has one release")
        return fuzz.Status(True, "1.0", "native")

    def launch(self, spec):
        return fuzz.Launch(fuzz.python_worker("frozen_plugin:worker"))

    def profile(self, spec):
        return fuzz.Profile(ops=frozenset({"aten.tanh.default", "aten.abs.default"}), dtypes=("float32",), patterns=0)

    def arithmetic(self, case, spec):
        return fuzz.Arithmetic(precision="float32")

    def reproducer(self, fault):
        text = f"{fault.outcome} in {len(fault.case.steps)} step on {fault.version}\n"
        return fuzz.Program(language="text", text=text)


def run(case):
    ops = [step.op for step in case.steps]
    if "aten.erf.default" in ops:
        raise NotImplementedError("no kernel")
    if "aten.cos.default" in ops:
        raise ValueError("it broke")
    module = fuzz.CaseModule(case)
    error = 1 if "aten.tanh.default" in ops else 0
    return [output.double() + error for output in module(*module.example_inputs())]


def worker():
    def observe(request):
        if request.options["compiles"] == "once" and request.compiled_for is not None:
            assert request.compiled_for.steps == request.case.steps
        try:
            outputs = run(request.case)
        except (NotImplementedError, ValueError) as error:
            return fuzz.Observation(failure=fuzz.failure_from(error, "run", "17e32a2"))
        return fuzz.Observation([fuzz.from_torch(output) for output in outputs])

    return observe
