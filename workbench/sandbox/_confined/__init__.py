"""The far side of the sandbox: the fork server, keepers and workers. Internal.

The fork server imports this folder as a top-level package, with no site-packages. So its modules
use the standard library and relative imports only.
"""
