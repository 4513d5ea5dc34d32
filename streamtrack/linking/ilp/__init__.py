"""The integer linear program (ILP) that chooses among the hypotheses of the window."""
