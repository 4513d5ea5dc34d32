"""Writers of outside formats, one module each. Installed as streamtrack_exporters.

They use only streamtrack's public API: what `streamtrack` and `streamtrack.exporting` export.
"""
