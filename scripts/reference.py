"""Writes the reference from the public names and their docstrings: `python scripts/reference.py`.

It also appends new names and signatures to tests/added_interface.txt, which holds later changes to them.
"""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import twinshade as ts
import twinshade.numpy

ROOT = Path(__file__).resolve().parent.parent
INDEX, FOLDER = ROOT / "docs" / "reference.md", ROOT / "docs" / "reference"
RELEASED, ADDED = ROOT / "tests" / "released" / "interface.txt", ROOT / "tests" / "added_interface.txt"
OPENING = """# Reference

These are all of the public names. Anything else in the package is internal and may change. `scripts/reference.py`
writes these pages from the docstrings, whose examples the tests run with `ts` and `np` imported.
"""
NUMPY = "[This namespace](numpy-namespace.md) is imported by itself. NumPy's manual describes each of its names."
# The page of each name in `ts` itself, by the module or folder that defines it. A namespace has a page of its own.
TOPICS = {
    "Arrays": "core.arrays core.handles inspection promotion packing",
    "Making arrays": "creation tapers",
    "Maths": "arithmetic transcendental complexes bounding comparisons logic missing_values polynomials",
    "Shapes": "shaping rearranging joining padding splicing diagonals",
    "Indexing": "brackets gathering scattering positions",
    "Statistics": "statistics summaries scans histograms samples",
    "Sorting and sets": "sorting sets",
    "Products": "products subscripts",
    "Transforms": "transforms",
    "Models and files": "importers exporting checkpoints",
    "Devices and tools": "runtime testing",
    "Errors": "",
}


def public(namespace: ModuleType = ts, prefix: str = "ts.") -> Iterator[tuple[str, Any]]:
    for name in sorted(namespace.__all__, key=str.lower):
        member = getattr(namespace, name)
        if inspect.ismodule(member):
            yield from public(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


def numpy_names() -> list[str]:
    """Those of `twinshade.numpy`, whose signatures and descriptions are NumPy's."""
    ndarray = [f"ts.numpy.ndarray.{name}" for name in dir(twinshade.numpy.ndarray) if not name.startswith("_")]
    return [name for name, _ in public(twinshade.numpy, "ts.numpy.")] + ndarray


def is_ours(member: Any) -> bool:
    return getattr(member, "__module__", "").startswith("twinshade")


def parameters(member: Any) -> str:
    """The signature without annotations, or "" for what is not called with arguments of its own."""
    is_made = inspect.isclass(member) and (issubclass(member, BaseException) or member in _MADE)
    if is_made or not (callable(member) and is_ours(member)):
        return ""
    signature = inspect.signature(member)
    bare = [p.replace(annotation=p.empty, default=_shown(p.default)) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


_MADE = (ts.Array, ts.Model, ts.lang.Input, ts.lang.Uniform, ts.text.LanguageModel)  # users never construct these


class _Name(str):
    __repr__ = str.__str__


def _shown(default: Any) -> Any:
    """A default whose text is the same in every process."""
    if default is inspect.Parameter.empty or not (callable(default) or " at 0x" in repr(default)):
        return default
    return _Name(getattr(default, "__name__", "..."))


def attributes(kind: type) -> list[str]:
    """A class's own public methods, with their signatures, and its other attributes."""
    names = {name for base in kind.__mro__ if is_ours(base) for name in (*vars(base), *inspect.get_annotations(base))}
    return [name + parameters(getattr(kind, name, None)) for name in sorted(names) if not name.startswith("_")]


def _entry(name: str, member: Any) -> str:
    text, marker, example = (inspect.getdoc(member) or "").partition(">>>")
    signature = parameters(member)
    parts = [f"## `{name}`", *([f"`{name}{signature}`"] if signature else []), text.strip()]
    if marker:
        parts.append(f"```pycon\n{marker}{example}\n```")
    if inspect.isclass(member) and (own := attributes(member)):
        parts.append(_listed(text.partition("(")[0] for text in own))
    return "\n\n".join(parts)


def _topic(name: str, member: Any) -> str:
    if name.count(".") > 1:
        return ".".join(name.split(".")[:2])
    if inspect.isclass(member) and issubclass(member, BaseException):
        return "Errors"
    home = member.__module__.removeprefix("twinshade.").removeprefix("functions.")
    for topic, modules in TOPICS.items():
        if {home, home.partition(".")[0]} & set(modules.split()):
            return topic
    raise LookupError(f"{name} is on no page; add {home} to TOPICS")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def pages() -> dict[Path, str]:
    """The text of each section's page, and of the index that lists every name."""
    members = dict(public())
    sections: dict[str, dict[str, str]] = defaultdict(dict, {topic: {} for topic in TOPICS})
    for name, member in members.items():
        if is_ours(member):
            home = f"{name.rpartition('.')[0]}.{getattr(member, '__name__', '')}"
            is_alias = home != name and members.get(home) is member
            entry = f"## `{name}`\n\nAnother name for `{home}`." if is_alias else _entry(name, member)
            sections[_topic(name, member)][name] = entry
    written, index = {}, [OPENING.strip()]
    for title, entries in sections.items():
        path = FOLDER / f"{title.removeprefix('ts.').lower().replace(' ', '-')}.md"
        written[path] = [f"# {title}", *entries.values()]
        index += [f"## [{title}](reference/{path.name})", _listed(entries)]
    index += ["## Dtypes and constants", _listed(name for name, member in members.items() if not is_ours(member))]
    index += ["## twinshade.numpy", NUMPY, _listed(name.removeprefix("ts.numpy.") for name in numpy_names())]
    return {path: "\n\n".join(parts) + "\n" for path, parts in {INDEX: index, **written}.items()}


def interface() -> list[str]:
    """Every public name with its signature, a line each."""
    lines = []
    for name, member in public():
        lines.append(name + parameters(member))
        if inspect.isclass(member) and is_ours(member):
            lines += [f"{name}.{text}" for text in attributes(member)]
    return lines + numpy_names()


def promised() -> list[str]:
    """The lines of the release's interface, and of every addition since. A name may have several."""
    return [line for path in (RELEASED, ADDED) for line in path.read_text(encoding="utf-8").splitlines()]


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    with ADDED.open("a", encoding="utf-8") as added:  # earlier lines stay, so a break still fails its test
        added.writelines(f"{line}\n" for line in sorted(set(interface()) - set(promised())))
