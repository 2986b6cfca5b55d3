"""Measure which needed facts a window keeps. Code that builds windows never imports this."""
