"""The real converters. These modules import runtimes, so only the converter process loads them."""
