"""The lab whose settings and measured attention curves apply to a view of a result."""

from context_lab.lab import Lab

_fallback_lab: Lab | None = None


def set_fallback_lab(lab: Lab | None) -> None:
    """Set the lab that views use while no lab is recording."""
    global _fallback_lab
    _fallback_lab = lab


def get_default_lab() -> Lab | None:
    """Return the recording lab, or else the fallback lab."""
    return Lab.get_active() or _fallback_lab
