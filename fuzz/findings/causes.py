"""Groups findings into causes. A cause is derived from stored facts, so a better rule regroups an old corpus."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from fuzz.backends.versions import at_or_after
from fuzz.case.outcomes import SILENT
from fuzz.findings.facts import Facts
from fuzz.findings.naming import cause_name
from fuzz.findings.record import FindingRecord
from fuzz.findings.signature import slug


def cause_names(
    records: Mapping[str, FindingRecord],
    joins: Sequence[Collection[str]],
    splits: Sequence[Collection[str]],
) -> dict[str, str]:
    """The name of the cause of every signature in `records`.

    People's decisions overrule the facts. The signatures of a split leave their causes and form a new one; then the
    causes of a join's signatures become one. No two splits overlap, and either may name unknown signatures.
    """
    causes = _by_cures(_by_kernels(_by_facts(records), records), records)
    for split in splits:
        if members := causes.keys() & split:
            causes |= dict.fromkeys(members, f"{min(members)}-apart")
    joined: dict[str, set[str]] = {}
    for join in joins:
        named = {causes[signature] for signature in join if signature in causes}
        names = {name for cause in named for name in joined.get(cause, [cause])}
        joined |= dict.fromkeys(names, names)
    return {signature: min(joined.get(cause, [cause])) for signature, cause in causes.items()}


def _by_cures(causes: Mapping[str, str], records: Mapping[str, FindingRecord]) -> dict[str, str]:
    """What one change cures is one cause, and what it leaves is another.

    A finding on which no change was tried goes with the rest of its cause, if one change cured all that were tried.
    """
    members_of, cured = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for signature, name in causes.items():
        members_of[name].append(signature)
    whole = defaultdict[str, list[str]](list)  # by change, the causes of which it leaves nothing
    for name, members in members_of.items():
        changes = {records[signature].cured_by for signature in members} - {""}
        left_by = {change for signature in members for change in records[signature].left_by}
        if len(changes) == 1 and changes.isdisjoint(left_by):
            whole[change := changes.pop()].append(name)
            cured[change] += members
        elif changes:
            for signature in (signature for signature in members if records[signature].cured_by):
                cured[records[signature].cured_by].append(signature)
    regrouped = dict(causes)
    for change, members in cured.items():
        part = f"{min(causes[signature] for signature in members)}-{slug(f'cured by {change}')}"
        regrouped |= dict.fromkeys(members, min(whole[change], default=part))
    return regrouped


def _by_kernels(causes: Mapping[str, str], records: Mapping[str, FindingRecord]) -> dict[str, str]:
    """A program that runs a kernel which is silently wrong alone, in the same conditions, has that one's cause."""
    silent = {
        signature: ((record.backend, record.outcome, facts.needs, facts.fixed_in), record.kernels)
        for signature, record in records.items()
        if (facts := record.cause) and facts.needs and record.outcome in SILENT and not facts.owner
    }
    alone = defaultdict[object, list[str]](list)
    for signature, (conditions, kernels) in silent.items():
        if len(kernels) == 1:
            alone[conditions, kernels[0]].append(causes[signature])
    regrouped = dict(causes)
    for signature, (conditions, kernels) in silent.items():
        if len(kernels) > 1:
            names = {name for kernel in kernels for name in alone[conditions, kernel]}
            regrouped[signature] = min(names, default=causes[signature])
    return regrouped


def _by_facts(records: Mapping[str, FindingRecord]) -> dict[str, str]:
    """A finding without facts keeps its rough cause. New findings join that cause until one of it is refreshed."""
    all_facts = {signature: record.cause for signature, record in records.items() if record.cause}
    causes = {signature: record.family or signature for signature, record in records.items() if not record.cause}
    refreshed = {facts.rough for signature, facts in all_facts.items() if records[signature].refreshed}
    still_rough = set(causes.values()) - refreshed
    members_of = defaultdict[str, dict[str, Facts]](dict)
    for signature, facts in all_facts.items():
        name = facts.rough if facts.rough in still_rough else cause_name(records[signature].backend_name, facts)
        members_of[name][signature] = facts
    for name, members in members_of.items():
        # A release that fixes some findings and not others shows that they have different causes.
        failing_versions = {facts.fails_in for facts in members.values() if not facts.fixed_in}
        for signature, facts in members.items():
            is_apart = facts.fixed_in and any(at_or_after(version, facts.fixed_in) for version in failing_versions)
            causes[signature] = f"{name}-{slug(f'fixed in {facts.fixed_in}')}" if is_apart else name
    return causes
