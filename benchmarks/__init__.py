"""Each module prints tables of docs/benchmarks.md. Run one with: python -m benchmarks.NAME"""
