"""The language in which ops state one element, and its simplifier."""

from twinshade.shared.expressions import expr as expr  # first, because its operators and their rules import each other
