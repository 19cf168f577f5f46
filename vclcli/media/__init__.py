"""The only package that imports PyAV: reading sources, the store's codec, and writing video."""
