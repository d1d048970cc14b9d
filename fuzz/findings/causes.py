"""Groups findings into causes. A family is derived from stored facts, so a better rule regroups an old corpus."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from packaging.version import InvalidVersion, Version

from fuzz.case.model import Finding
from fuzz.findings.facts import REFRESHED, Facts, facts_in
from fuzz.findings.naming import cause_name
from fuzz.findings.signature import slug

Details = Mapping[str, Mapping[str, Any]]


def families(details: Details, joins: Sequence[Collection[str]], splits: Sequence[Collection[str]]) -> dict[str, str]:
    """The family of every signature in `details`.

    People's word comes last. The signatures of a split leave their families and form one of their own; then the
    families of a join's signatures become one. No two splits overlap, and either may name unknown signatures.
    """
    found = _by_evidence(details)
    for split in splits:
        if members := found.keys() & split:
            found |= dict.fromkeys(members, f"{min(members)}-apart")
    joined: dict[str, set[str]] = {}
    for join in joins:
        names = {name for each in join if each in found for name in joined.get(found[each], [found[each]])}
        joined |= dict.fromkeys(names, names)
    return {signature: min(joined.get(family, [family])) for signature, family in found.items()}


def _by_evidence(details: Details) -> dict[str, str]:
    """A finding from before there were facts keeps its rough family, and new ones join that until it is refreshed."""
    facts = {signature: known for signature, each in details.items() if (known := facts_in(each))}
    found = {key: str(each.get("family") or key) for key, each in details.items() if key not in facts}
    waiting = set(found.values()) - {each.rough for signature, each in facts.items() if REFRESHED in details[signature]}
    causes = defaultdict[str, dict[str, Facts]](dict)
    for signature, each in facts.items():
        backend = Finding(str(details[signature].get("backend", ""))).backend_name
        causes[each.rough if each.rough in waiting else cause_name(backend, each)][signature] = each
    for name, members in causes.items():
        failing = {each.fails_in for each in members.values() if not each.fixed_in}
        for signature, each in members.items():
            apart = each.fixed_in and any(_at_or_after(version, each.fixed_in) for version in failing)
            found[signature] = f"{name}-{slug(f'fixed in {each.fixed_in}')}" if apart else name
    return found


def _at_or_after(version: str, other: str) -> bool:
    """A release that fixes some findings and not others shows them to have different causes."""
    try:
        return Version(version) >= Version(other)
    except InvalidVersion:
        return version == other
