"""Finds, in the recording, the cause of what the user's own conversion was seen to do."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from fuzz.backends.messages import Shortfall, Variant
from fuzz.backends.registry import status_of
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import PROFILER_OPS, SHIPPED, Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.locate import blame, cause_of, first_that_fails, reduced
from fuzz.diagnose.model import flexible, overflow, tracing
from fuzz.diagnose.model.own import Own
from fuzz.diagnose.model.subject import Subject
from fuzz.diagnose.records import Cause, Coincidence, Found
from fuzz.eager.arrays import to_torch
from fuzz.eager.places import shortened
from fuzz.eager.run import run_case
from fuzz.findings.result import result_of
from fuzz.findings.signature import slug
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import digests, only
from fuzz.reducer.edits import cone, keeping, without_steps

_STRICT_FP16 = "This is strict fp16. Apple's compute units may keep more range, so a device may hide it, or only some."
_TRACING = "Tracing is at fault, not the converter: the trace keeps a number that it saw in the example inputs."
_FEW_STEPS = 6
_IN_FP32 = "Seen in your conversion in fp32, where rounding cannot hide it."


class Explainer:
    """Remembers the steps that earlier causes have taken out."""

    def __init__(self, examiner: Examiner, subject: Subject, spec: Spec, strict: bool) -> None:
        self._examiner, self._subject, self._spec, self._strict = examiner, subject, spec, strict
        self._recording = subject.recording
        self.cut: set[str] = set()  # names of results
        self.doubted = False  # whether a difference was reproduced, but then proved to be no fault

    def missing(self, op: str, others: Iterable[str]) -> Cause | None:
        """An op in the user's graph for which there is no converter."""
        case = self._subject.case
        eager, places = run_case(case), self._steps_of(op)
        if not places:
            return None
        rest = {place for other in others if other != op for place in self._steps_of(other)}
        if case.steps[places[0]].op in PROFILER_OPS:  # torch 2.7 traces a marker only if it is also closed
            rest -= {place for place in rest if case.steps[place].operands == case.steps[places[0]].outs}
        parts = (make() for make in (lambda: only(case, eager, {places[0]}), lambda: without_steps(case, eager, rest)))
        cause = self._from(parts, case, self._spec, lambda it: it.outcome == Outcome.UNSUPPORTED and bool(it.named))
        if cause is None:
            return None
        names = [name for place in places for name in case.steps[place].outs]
        self.cut.update(names)
        return replace(cause, places=self._places(names), steps=names)

    def foreign(self, op: str, own: Own) -> Cause | None:
        """A case cannot hold an op outside ATen, but the recording knows where it was called."""
        places = [it for name, each in self._recording.foreign.items() if name.startswith(f"{op}.") for it in each]
        verdict = Verdict(Outcome.UNSUPPORTED, f"there is no converter for {op}")
        return self.without_a_case(verdict, op, list(dict.fromkeys(places))) if places and own.verdict.failure else None

    def explain(self, own: Own) -> Cause | None:
        verdict = own.verdict
        if verdict.shortfall == Shortfall.CAPTURE:
            return self._tracing(own)
        if own.seen.compressed_by and verdict.graph_pass == own.seen.compressed_by:
            return self.without_a_case(verdict, verdict.graph_pass, self._using_a_weight_like(verdict))
        if not verdict.variant and not verdict.failure and (narrowed := self._narrowed_input(own)):
            return narrowed
        if self._subject.package:
            return None
        if verdict.outcome == Outcome.PRECISION:
            return self._drift(verdict)
        exact = verdict.variant == Variant.EXACT
        spec = self._spec.with_options(self._subject.interface.exact) if exact else self._spec
        for program in self._programs(verdict.call):
            cause = self._overflow(program, verdict) if verdict.outcome == Outcome.OVERFLOW else None
            cause = cause or self._from(self._parts(program), program, spec, lambda it: it.symptom == verdict.symptom)
            if cause:
                note = _IN_FP32 if exact else _STRICT_FP16 if verdict.outcome == Outcome.OVERFLOW else ""
                return replace(cause, effect="" if verdict.failure else verdict.effect or verdict.detail, note=note)
        return None

    def without_a_case(self, verdict: Verdict, culprit: str, places: list[str]) -> Cause:
        """For what only the model itself shows."""
        name = slug(self._spec.name, verdict.outcome, culprit)
        finding = replace(as_seen(self._spec, verdict), signature=name, family=name, culprit=culprit)
        result = result_of(Case({}, [], []), None, finding, status_of(self._spec).caveat)
        note = _STRICT_FP16 * (verdict.outcome == Outcome.OVERFLOW)
        return Cause(replace(result, seen=verdict.symptom, in_pass=bool(verdict.graph_pass)), places, note=note)

    def _programs(self, call: int) -> Iterator[Case]:
        """As flexible and as stateful as the conversion, where the recordings allow that; then the one call alone."""
        subject = self._subject
        cases = [each.recording.case for each in subject.calls]
        wanted = list(range(max(call, 1) + 1)) if subject.recording.states else [0, call or len(cases) // 2]
        alone = replace(cases[call], origin=subject.case.origin)
        programs = [alone]
        if len(cases) > 1 and flexible.alike([cases[place] for place in wanted]):
            programs.insert(0, flexible.joined([cases[place] for place in wanted], subject.interface))
        elif len(cases) == 1:
            programs = [flexible.with_flexible_inputs(alone, subject.interface)]
        for program in programs:
            try:
                eager = run_case(program)
            except CaseError:
                continue
            places = {place for place, step in enumerate(program.steps) if not self.cut.isdisjoint(step.outs)}
            if rest := without_steps(program, eager, places) if places else program:
                yield rest

    def _parts(self, program: Case) -> Iterator[Case]:
        yield from digests(program, run_case(program))
        yield program

    def _from(
        self, parts: Iterable[Case | None], whole: Case, spec: Spec, alike: Callable[[Verdict], bool]
    ) -> Cause | None:
        parts = iter(parts)
        while failing := first_that_fails(self._examiner, parts, spec, alike):
            found = reduced(self._examiner, failing[0], spec, failing[1], self._strict, list(spec.options))
            self.doubted |= isinstance(found, Coincidence)
            if isinstance(found, Found):
                blamed = blame(found, whole, run_case(whole))
                self._leave_out(blamed.cut)
                return cause_of(found, blamed.shown, self._recording.places)
        return None

    def _overflow(self, program: Case, verdict: Verdict) -> Cause | None:
        call = replace(self._subject.calls[verdict.call].recording.case, origin=program.origin)
        case = program if not program.calls else call
        eager = run_case(case)
        for first, places in overflow.suspects(case, eager):
            cause = self._from([only(case, eager, places)], case, self._spec, lambda it: it.outcome == Outcome.OVERFLOW)
            if cause:
                step = case.steps[first]
                self._leave_out(overflow.still_outside(case, eager, first))
                result = replace(cause.result, culprit=step.name, detail=overflow.how_far(case, eager, first))
                return replace(cause, result=result, places=self._places(step.outs), steps=step.outs)
        return None

    def _narrowed_input(self, own: Own) -> Cause | None:
        """Integers, such as a vocabulary's, that the converted model takes as floats too coarse to hold them."""
        inputs = self._subject.calls[own.verdict.call].recording.case.inputs.values()
        for place, (tensor, dtype) in enumerate(zip(inputs, own.seen.input_dtypes, strict=False)):
            given = to_torch(tensor)
            taken = given.to(getattr(torch, dtype)).double()
            if kind(tensor.dtype) == "int" and kind(dtype) == "float" and (changed := taken != given).any():
                example = f"{given[changed][0]} becomes {taken[changed][0]:.0f}"
                detail = (
                    f"the converted model takes input {place} as {dtype}, in which {example}; give it an integer dtype"
                )
                cause = self.without_a_case(replace(own.verdict, detail=detail), "inputs", [])
                return replace(cause, effect=own.verdict.effect or own.verdict.detail, note="")
        return None

    def _drift(self, verdict: Verdict) -> Cause:
        """The first step after which rounding has moved the values noticeably, with a case if a few steps suffice."""
        case = replace(self._subject.calls[verdict.call].recording.case, origin=SHIPPED)
        eager, low, high = run_case(case), 0, len(case.steps)

        def drifts(verdict: Verdict) -> bool:
            return verdict.drifts

        while high - low > 1:
            middle = (low + high) // 2
            part = keeping(case, eager, range(middle))
            low, high = (
                (low, middle) if first_that_fails(self._examiner, [part], self._spec, drifts) else (middle, high)
            )
        step = case.steps[low]
        near = only(case, eager, set(sorted(cone(case, eager, step.outs))[-_FEW_STEPS:]))
        cause = self._from([near], case, self._spec, drifts)
        self.cut.clear()  # going on past it would only name the next of many
        if cause is None:
            verdict = replace(verdict, detail="rounding builds up over many steps, and is first noticeable here")
        return cause or self.without_a_case(verdict, step.name, self._places(step.outs))

    def _tracing(self, own: Own) -> Cause:
        subject, verdict = self._subject, own.verdict
        cases = [subject.recording.case, subject.calls[verdict.call].recording.case]
        places = tracing.fixed_steps(subject, own) if verdict.call and flexible.alike(cases) else []
        names = [name for place in places for name in cases[0].steps[place].outs]
        lines = self._places(names)
        warned = [shortened(each) for each in own.seen.cautions]
        if not any(line.startswith(f"{each} ") for line in lines for each in warned):  # the size was read elsewhere
            lines += [f"{each} (the tracer warned here)" for each in warned]
        cause = None
        if places:
            program = flexible.joined(cases, subject.interface, places[:1])
            guilty = [
                at
                for at, step in enumerate(program.steps)
                if step.op == flexible.FIXED_SIZE_OP or step.outs == cases[0].steps[places[0]].outs
            ]
            part = only(program, run_case(program), set(range(min(guilty), max(guilty) + 1))) if guilty else None
            cause = self._from(
                [part], program, self._spec, lambda it: it.is_finding() and it.shortfall == Shortfall.CAPTURE
            )
        cause = cause or self.without_a_case(verdict, "trace", [])
        result = replace(cause.result, culprit=self._spec.options.get("frontend", "capture"), detail=verdict.detail)
        note = _TRACING if result.culprit == "trace" else "torch's own capture is at fault, not the converter."
        return replace(cause, result=result, places=lines, steps=names, note=note)

    def _leave_out(self, names: list[str]) -> None:
        """With the steps that the same call makes in other layers."""
        sites = {self._recording.sites.get(name) for name in names}
        self.cut.update(names, (name for name, site in self._recording.sites.items() if site in sites))

    def _steps_of(self, op: str) -> list[int]:
        """Export writes an op that writes as its twin that does not."""
        name = op.partition(".")[2].removesuffix("_functional").rstrip("_")
        return [place for place, step in enumerate(self._subject.case.steps) if step.name.rstrip("_") == name]

    def _using_a_weight_like(self, verdict: Verdict) -> list[str]:
        case, shape = self._subject.case, sorted(verdict.weight.shape) if verdict.weight else None
        weights = {name for name, tensor in case.tensors.items() if sorted(tensor.shape) == shape} - set(case.inputs)
        return self._places(name for step in case.steps if weights & set(step.operands) for name in step.outs)

    def _places(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._recording.places.get, names))))
