"""Pieces of Markdown in which other people's text stays text. Needs no torch."""

import re


def fenced(text: str, language: str = "text") -> str:
    """With more backticks than the text has, so that the text cannot end the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def heading(title: str) -> str:
    """A title's own backticks pair up round names. Outside them, what Markdown or a tracker would act on is escaped."""
    parts = " ".join(title.split()).split("`")
    parts[::2] = [re.sub(r"([\\<*@#]|\](?=\()|(?<!\w)_)", r"\\\1", each) for each in parts[::2]]
    return "# " + "`".join(parts)
