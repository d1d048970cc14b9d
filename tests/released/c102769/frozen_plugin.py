"""A plugin as commit c102769 allowed one to be written, with every argument by position. Never edit it.

It stands in for a library whose `tanh` is wrong, which lacks `erf`, and which fails on `cos`.
"""

import fuzz


class OldStack(fuzz.Backend):
    name = "old-stack"
    summary = "a stand-in"
    by_default = False
    rules = (fuzz.Rule("unsupported", "its manual", "no kernel", "NotImplementedError", "", "run", ""),)
    conventions = (fuzz.Convention("dtype", "it widens floats", "its manual", lambda it: it.actual.dtype == "float64"),)

    def options(self, spec):
        return {"compiles": fuzz.Option(("once", "anew"), (1, 0), False, False)}

    def status(self, spec):
        return fuzz.Status(True, "1.0", "native", "", "", None)

    def launch(self, spec):
        return fuzz.Launch(fuzz.python_worker("frozen_plugin:worker"), (), 30, 2**32, 1000, False)

    def profile(self, spec):
        return fuzz.Profile(frozenset({"aten.tanh.default", "aten.abs.default"}), ("float32",), patterns=0)

    def arithmetic(self, case, spec):
        return fuzz.Arithmetic("float32", 64)

    def reproducer(self, fault):
        return fuzz.Program("text", f"{fault.outcome} in {len(fault.case.steps)} step on {fault.version}\n")


def worker():
    def observe(request):
        if request.options["compiles"] == "once" and request.compiled_for is not None:
            assert request.compiled_for.steps == request.case.steps
        names = [step.name for step in request.case.steps]
        if "erf" in names:
            return fuzz.Observation(
                None, None, {}, fuzz.Failure("run", "NotImplementedError", "no kernel", "f", "", "")
            )
        if "cos" in names:
            try:
                raise ValueError("it broke")
            except ValueError as error:
                return fuzz.Observation(failure=fuzz.failure_from(error, "run", "c102769", ""))
        outputs = fuzz.CaseModule(request.case)(*map(fuzz.to_torch, request.case.inputs.values()))
        outputs = [fuzz.from_torch(each.double() + ("tanh" in names)) for each in outputs]
        return fuzz.Observation(outputs, None, {}, None, "", "", None, [], "", False)

    return observe
