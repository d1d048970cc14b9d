"""Options with too many values to list, such as `prune-2of4+quantise-int4`. Standard library only."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from fuzz.backends.spec import BackendError

Parts = list[list[str]]  # each is a head, then its words


@dataclass(frozen=True)
class Grammar:
    """A value is parts joined by `+`, and a part is a head and any of its words, joined by `-`."""

    words: Mapping[str, Collection[str]]  # by head
    #: Draws a value for a generated case, given the other options. It usually returns no parts.
    draw: Callable[[random.Random, Mapping[str, str]], Parts]
    most_parts: int = 1

    def parts(self, value: str) -> Parts:
        parts = [part.split("-") for part in value.split("+")] if value else []
        if len(parts) > self.most_parts:
            raise BackendError(f'"{value}" has {len(parts)} parts, and at most {self.most_parts} can be joined')
        for head, *words in parts:
            if head not in self.words:
                raise BackendError(f'"{head}" is not one of {", ".join(self.words)}')
            if unknown := [word for word in words if word not in self.words[head]]:
                raise BackendError(f'{head} has no word "{unknown[0]}" (it has: {", ".join(self.words[head])})')
        return parts

    def plainer(self, value: str) -> list[str]:
        """Simpler values: the empty one, then each without one part, then each without one word."""
        parts = self.parts(value)
        if not parts:
            return []
        others = [[], *(parts[:index] + parts[index + 1 :] for index in range(len(parts)))]
        for index, part in enumerate(parts):
            for word in range(1, len(part)):
                others.append([*parts[:index], part[:word] + part[word + 1 :], *parts[index + 1 :]])
        return list(dict.fromkeys(map(joined, others)))


def joined(parts: Parts) -> str:
    return "+".join("-".join(part) for part in parts)
