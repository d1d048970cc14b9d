"""What a campaign knows of one backend, kept so that a lane can be sent only what it lacks."""

from fuzz.findings.knowledge import Knowledge


class Lessons:
    def __init__(self) -> None:
        self.whole = Knowledge()
        self._since_start: list[Knowledge] = []

    @property
    def edition(self) -> int:
        return len(self._since_start)

    def add(self, lesson: Knowledge) -> None:
        if lesson.by_symptom or lesson.avoid:
            self.whole.extend(lesson)
            self._since_start.append(lesson)

    def after(self, edition: int | None) -> Knowledge:
        """All of it for a lane that knows no edition. It is a copy, since another thread sends it."""
        news = Knowledge()
        for lesson in [self.whole] if edition is None else self._since_start[edition:]:
            news.extend(lesson)
        return news
