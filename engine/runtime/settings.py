"""The bounds on what Twinshade keeps around."""

from dataclasses import dataclass, replace

from twinshade.shared.shapes import integer

__all__ = ["configure"]


@dataclass(frozen=True)
class Settings:
    """`pool_bytes` of idle memory and `plans` for each device; `traces` for each jitted function or model.

    Idle memory past that bound stays for 16 runs or uploads, in case a loop comes back for it.
    `disk_bytes` bounds the cache of plans on disk.
    """

    pool_bytes: int = 2**30
    plans: int = 256
    traces: int = 32
    disk_bytes: int = 2**26


current = Settings()


def configure(
    *, pool_bytes: int | None = None, plans: int | None = None, traces: int | None = None, disk_bytes: int | None = None
) -> Settings:
    """Change the bounds on pools and caches for the whole process, and return all of them.

    >>> ts.configure().plans
    256
    """
    global current
    given = {"pool_bytes": pool_bytes, "plans": plans, "traces": traces, "disk_bytes": disk_bytes}
    changes = {name: integer("configure", name, n, least=0) for name, n in given.items() if n is not None}
    current = replace(current, **changes)
    return current
