"""Text, HTML, figures, widgets and reports. Each imports its dependencies on first use."""

from context_lab.views.display import figure, html, report, show, text
from context_lab.views.formatters import register, unregister

__all__ = ["figure", "html", "register", "report", "show", "text", "unregister"]
