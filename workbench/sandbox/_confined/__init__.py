"""The code of the sandbox's own processes: the fork server, supervisors and workers.

The fork server imports this folder as a top-level package, with no site-packages. So its modules
use the standard library and relative imports only.
"""
