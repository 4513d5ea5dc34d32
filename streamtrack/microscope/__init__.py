"""Micro-Manager, through pymmcore-plus: tracking its acquisitions, and simulated devices."""
