"""`ssdgate fix` and `ssdgate export`: they change a copy of a release, and verify each change."""
