"""Writes reference.md from the docstrings: `python docs/write_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import agglom


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "tree", "cls")]
    return str(inspect.Signature(bare))


def _prose(documented: Any) -> str:
    text, _, example = (inspect.getdoc(documented) or "").partition(">>>")
    text = re.sub(r"\n {8}", " ", text.replace("Args:\n", ""))
    text = re.sub(r"^ {4}(\w+):", r"- `\1`:", text, flags=re.MULTILINE).strip()
    return f"{text}\n\n```python\n>>>{example}\n\n```" if example else text


def _sections() -> Iterator[str]:
    yield "# Reference"
    yield "Written from the docstrings. The [drop-ins](drop-ins.md) keep their originals' signatures."
    members = {name: getattr(agglom, name) for name in agglom.__all__}
    for name, member in sorted(members.items(), key=lambda item: inspect.isclass(item[1])):
        if not inspect.isclass(member):
            yield f"## {name}\n\n`agglom.{name}{_signature(member)}`\n\n{_prose(member)}"
            continue
        yield f"## {name}\n\n{_prose(member)}"
        for attribute in vars(member):
            value = None if attribute.startswith("_") else getattr(member, attribute)
            if inspect.isfunction(value) or inspect.ismethod(value):
                yield f"### {name}.{attribute}\n\n`{attribute}{_signature(value)}`\n\n{_prose(value)}".strip()


def reference() -> str:
    return "\n\n".join(_sections()) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
