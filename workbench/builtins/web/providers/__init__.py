"""The search services, one module each. `web.search` lists them."""
