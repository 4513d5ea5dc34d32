"""Each module prints tables of docs/accuracy.md or docs/performance.md. Run one with: python -m benchmarks.NAME"""
