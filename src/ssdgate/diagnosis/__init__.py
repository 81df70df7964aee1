"""Why an export differs. A cause is named only on a static fact, or on a re-run that agrees."""
