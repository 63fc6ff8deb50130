"""The search services, one module each. `web.searching` lists them."""
