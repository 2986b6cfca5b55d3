"""One module per result type, each with `build_page(result)`. `views.registry` lists them."""
