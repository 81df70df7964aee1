"""`ssdgate fix` and `ssdgate export`: changes to a copy of a release, each proved by the gate."""
