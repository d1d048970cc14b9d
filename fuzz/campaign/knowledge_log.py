"""What a campaign knows about one backend, kept as a log of updates so that a lane is sent only what it lacks."""

from fuzz.findings.knowledge import Knowledge


class KnowledgeLog:
    def __init__(self) -> None:
        self.whole = Knowledge()
        self._updates: list[Knowledge] = []

    @property
    def version(self) -> int:
        return len(self._updates)

    def add(self, update: Knowledge) -> None:
        if update.by_symptom or update.avoid:
            self.whole.extend(update)
            self._updates.append(update)

    def after(self, version: int | None) -> Knowledge:
        """The updates since `version`, or everything for None. The result is a copy, since another thread sends it."""
        combined = Knowledge()
        for update in [self.whole] if version is None else self._updates[version:]:
            combined.extend(update)
        return combined
