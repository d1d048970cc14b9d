"""Groups findings into causes. A family is derived from stored facts, so a better rule regroups an old corpus."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any


def families(
    details: Mapping[str, Mapping[str, Any]], joins: Sequence[Collection[str]], splits: Sequence[Collection[str]]
) -> dict[str, str]:
    """The family of every signature in `details`.

    People's word comes last. The signatures of a split leave their families and form one of their own; then the
    families of a join's signatures become one. No two splits overlap, and either may name unknown signatures.
    """
    found = {signature: str(facts.get("family") or signature) for signature, facts in details.items()}
    for split in splits:
        if members := found.keys() & split:
            found |= dict.fromkeys(members, f"{min(members)}-apart")
    for join in joins:
        if names := {found[signature] for signature in join if signature in found}:
            found |= {signature: min(names) for signature, family in found.items() if family in names}
    return found
