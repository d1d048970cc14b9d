"""Pieces of Markdown in which other people's text stays text. Needs no torch."""

import re


def fenced(text: str, language: str = "text") -> str:
    """With more backticks than the text has, so that the text cannot end the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def code(text: str) -> str:
    """As inline code, in which no markup, link or mention acts."""
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def heading(title: str) -> str:
    """Backticks in a title enclose names. Outside them, whatever Markdown or a tracker would act on is escaped."""
    parts = " ".join(title.split()).split("`")
    parts[::2] = [re.sub(r"([\\<*@#]|\](?=\()|(?<!\w)_)", r"\\\1", part) for part in parts[::2]]
    return "# " + "`".join(parts)
