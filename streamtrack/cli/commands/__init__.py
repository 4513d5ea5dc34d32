"""One file for each command, with its options and its help.

All of them are imported at every start, so each imports the code that does its work only when it runs. That keeps
`--help` and shell completion quick.
"""
