"""The conformance tests. A package, so that its file names cannot clash with a user's."""
