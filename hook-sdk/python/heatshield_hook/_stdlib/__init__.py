"""Makes Python's own library work in the sandbox, by giving it the host's functions.

This file imports nothing, since `python3 -m unittest` imports each package that it finds.
"""
