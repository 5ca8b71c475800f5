"""`python -m tch_xpu` is the `tch-xpu` command."""

from ._command import main

main()
