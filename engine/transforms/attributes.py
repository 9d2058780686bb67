"""Watching a traced function use the objects among its arguments, `self` included.

While it is traced, their classes report each read and each assignment. Afterwards every change is undone, and becomes
one of the trace's results, so that each replay makes it.
"""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.shared.errors import TraceError
from twinshade.transforms.survey import ABSENT, Findings, Read, Survey, items_of, objects_behind, stored

_HOOKS = ("__getattribute__", "__setattr__", "__delattr__")
_COPYING = ("__reduce_ex__", "__reduce__", "__getstate__")  # which read every attribute, unheard
_STORED = (MemberDescriptorType, FunctionType)
_lock = threading.Lock()
_reporting: dict[type, tuple[list[Any], list["Spy"]]] = {}  # each class's own hooks, and who listens


def _is_computed(owner: Any, name: str) -> bool:
    """Whether it is a property or the like, which reports its own reads. An object may hide a plain method."""
    found = inspect.getattr_static(owner, name, None)
    is_from_class = found is inspect.getattr_static(type(owner), name, None)
    return is_from_class and hasattr(type(found), "__get__") and type(found) not in _STORED


def own_attributes(owner: Any) -> dict[str, Any]:
    """From its slots and its dict."""
    members = (item for kind in type(owner).__mro__ for item in vars(kind).items())
    names = [name for name, member in members if type(member) is MemberDescriptorType and name[:2] != "__"]
    slots = {name: value for name in names if (value := stored(owner, name)) is not ABSENT}
    return slots | (own if (own := stored(owner, "__dict__")) is not ABSENT else {})


def contents(thing: Any) -> Any:
    """A shallow copy of an array, a list or a dict."""
    return Array(*thing._planes) if type(thing) is Array else dict(thing) if isinstance(thing, dict) else list(thing)


def put(thing: Any, name: str | None, value: Any) -> None:
    """Set an attribute, or with no name, the thing's contents."""
    if name is not None:
        if value is not ABSENT:
            object.__setattr__(thing, name, value)
        elif name in own_attributes(thing):
            object.__delattr__(thing, name)
    elif type(thing) is Array:
        thing._rebind(*value._planes)
    elif isinstance(thing, dict):
        thing.clear()
        for key, item in value.items():  # a subclass may have its own idea of `update`
            thing[key] = item
    else:
        thing.clear()
        thing.extend(value)


def _ids(thing: Any) -> Any:
    if type(thing) is Array:
        return thing._planes
    return isinstance(thing, dict) and list(thing), list(map(id, items_of(thing)))


class Spy:
    """Notes what this thread does, within its `with` block, to the objects that it follows and to all that they hold.

    The arrays in the reads that are `varying` are inputs: meanwhile, their handles hold what `stand_in` makes.
    """

    def __init__(self, varying: Container[Read], stand_in: Callable[[Any, Any], Array], start: int) -> None:
        self.survey = Survey()
        self.findings = Findings(self.survey.named, self.survey.bulky)
        self.donated: set[int] = set()  # the things that a donated argument leads to
        self._varying, self._stand_in, self._start = varying, stand_in, start
        self._thread: int | None = threading.get_ident()
        self._heard: set[tuple[int, str]] = set()
        self._before: dict[tuple[int, str | None], Any] = {}  # by thing and name
        self._given: dict[int, Any] = {}  # the contents of each thing, as the function found them

    def __enter__(self) -> "Spy":
        return self

    def __exit__(self, *raised: Any) -> None:
        self._thread = None
        with _lock:
            for kind, (hooks, spies) in list(_reporting.items()):
                spies[:] = [spy for spy in spies if spy is not self]
                if not spies:
                    del _reporting[kind]
                    for hook, own in zip(_HOOKS, hooks, strict=True):
                        type.__delattr__(kind, hook) if own is None else type.__setattr__(kind, hook, own)
        while self._before:  # nothing may be left to count as a holder of what is donated
            (number, name), value = self._before.popitem()
            if name is not None or number in self.survey.inputs or self._is_changed(number, name):
                put(self.survey.things[number], name, value)

    def follow(self, values: Iterable[Any]) -> None:
        """Watch the objects behind these, which will be the same at every call, unless the function has made them."""
        for found in (x for value in values for x in objects_behind(value) if id(x) not in self.survey.numbers):
            if not any(type(x) is Array and x._born > self._start for x in own_attributes(found).values()):
                self.note(Read(None, found), found)

    def note(self, read: Read, value: Any, is_donated: bool = False) -> None:
        survey, first = self.survey, len(self.survey.things)
        thread, self._thread = self._thread, None  # our own reads do not count
        try:
            read = read._replace(is_input=read.owner is not None and read in self._varying)
            self.findings.rows.append((read, survey.mark(value, read.is_input), len(survey.things)))
            met = list(enumerate(survey.things))[first:]
            self.donated.update(number for number, _ in met if is_donated)
            for number, thing in met:
                if isinstance(thing, Array | list | dict | deque):
                    self._before[number, None] = contents(thing)
                    if number in survey.inputs:
                        put(thing, None, self._stand_in(thing, survey.inputs[number][0]))
                    self._given[number] = _ids(thing)
            for number, thing in met:
                if type(thing) is SimpleNamespace:  # it cannot report, so all of it counts as read
                    self.note(Read(number, "__dict__"), vars(thing), is_donated)
                elif number not in self._given:
                    _listen(type(thing), self)
        finally:
            self._thread = thread

    def hear(self, owner: Any, name: str, is_assigned: bool) -> None:
        """Of an access that is about to be made."""
        number = self.survey.numbers.get(id(owner))
        if self._thread != threading.get_ident() or number is None or name == "__class__":
            return
        if (number, name) in self._heard and not is_assigned:
            return
        self._heard.add((number, name))
        if name in _COPYING:
            for own in own_attributes(owner):
                self.hear(owner, own, is_assigned=False)
            return
        self._thread = None
        is_plain = name == "__dict__" or not _is_computed(owner, name)
        self._thread = threading.get_ident()
        if is_plain and not is_assigned:
            self.note(Read(number, name), stored(owner, name), number in self.donated)
        elif is_plain:
            if context.current().sealed > self._start:
                raise TraceError(
                    f"the attribute {name!r} is assigned to inside a loop, a branch or vmap. The function is traced "
                    "once, however often it runs, so pass the value in and return the new one"
                )
            self._before.setdefault((number, name), stored(owner, name))

    def _is_changed(self, number: int, name: str | None) -> bool:
        thing = self.survey.things[number]
        if name is None:
            return _ids(thing) != self._given[number]
        return stored(thing, name) is not ABSENT or self._before[number, name] is not ABSENT

    def changes(self) -> list[tuple[int, str | None, Any]]:
        """What the function has done, as the arguments of `put`. From here on, nothing is heard."""
        self._thread, things = None, self.survey.things
        changed = [(number, name) for number, name in self._before if self._is_changed(number, name)]
        return [(n, name, contents(things[n]) if name is None else stored(things[n], name)) for n, name in changed]

    def spent(self, objects: Sequence[Any]) -> list[int]:
        """The donated inputs whose values the function has replaced."""
        after = Survey()
        for read, _, _ in self.findings.rows if self.donated else ():
            after.mark(read.value(objects, self.survey.things))
        inputs = [(n, self.survey.things[n]) for n in self.survey.inputs if n in self.donated]
        return [n for n, x in inputs if self._is_changed(n, None) or id(x) not in after.numbers]


def _listen(kind: type, spy: Spy) -> None:
    with _lock:
        if kind not in _reporting:
            spies: list[Spy] = []

            def reporting(hook: Callable[..., Any], is_assigned: bool) -> Callable[..., Any]:
                def report(owner: Any, name: str, *value: Any) -> Any:
                    for other in spies if type(owner) is kind else ():
                        other.hear(owner, name, is_assigned)
                    return hook(owner, name, *value)

                return report

            _reporting[kind] = [vars(kind).get(name) for name in _HOOKS], spies
            for name in _HOOKS:
                type.__setattr__(kind, name, reporting(getattr(kind, name), name != _HOOKS[0]))
        if spy not in _reporting[kind][1]:
            _reporting[kind][1].append(spy)
