"""The language in which ops state one element, and its simplifier."""
