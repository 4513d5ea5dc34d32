"""The command line.

To find a command's code, take its name: `commands/NAME.py` has its options and help, and `actions/NAME.py` does its
work, unless that is just a call to the library. `progress/` shows how the work is going.
"""
