"""Annotated sequences, whatever they were made with: reads them, writes them and counts what they hold."""
