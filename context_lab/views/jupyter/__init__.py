"""Connect views to a Jupyter kernel and its front ends."""
