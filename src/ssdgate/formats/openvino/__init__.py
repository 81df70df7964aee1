"""Reads, patches and exports OpenVINO IR files."""
