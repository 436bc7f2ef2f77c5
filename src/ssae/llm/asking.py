"""Users' text into a prompt, and a short answer out of the reply."""

import json
import re


def as_data(text: str) -> str:
    """Users' text cannot end its string, and so cannot pass for a part of the prompt."""
    return json.dumps(text, ensure_ascii=False)


def first_line_of(reply: str) -> str:
    """The reply's first line after any thinking, without its markup."""
    answer = "" if "<think>" in reply.rpartition("</think>")[2] else reply.rpartition("</think>")[2]
    line = next(iter(answer.strip().splitlines()), "").strip("*_`# ")
    line = re.sub(r"^(label|answer|category)\W*:[\s*]*", "", line, flags=re.I).rstrip(". ")
    return line[1:-1].rstrip(".") if re.fullmatch(r"[\"“'][^\"“”]*[\"”']", line) else line


def read_verdict(reply: str) -> bool | None:
    verdict = re.match(r"\W*(yes|no)\b(?!\s*(or|/)\s*(yes|no)\b)", first_line_of(reply), re.I)
    return verdict[1].lower() == "yes" if verdict else None
