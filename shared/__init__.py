"""The write-once layer: what an op is, and every op. It knows no device and no engine."""

from twinshade.shared.expressions import expr as expr  # first, because its operators and their rules import each other
