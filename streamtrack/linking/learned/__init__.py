"""The default linking method, which scores hypotheses with small networks. Begin with method.py."""
