"""Render a page as text, HTML, SVG, a figure, a report or a front-end payload."""
