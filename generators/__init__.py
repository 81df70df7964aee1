"""Small working detectors, an oracle for their outputs, and one exporter for each export path."""
