"""Deliberately faulty exports, which test ssdgate itself and serve as fixtures for other tools."""
