"""Writers of outside formats, one module each. Installed as streamtrack_exporters."""
