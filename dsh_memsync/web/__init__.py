"""The web page: its routes, and the static files that call them."""
