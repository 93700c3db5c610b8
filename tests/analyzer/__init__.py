"""Checks against Google's own SQL analyzer. `.ci/release analyzer` runs them, in an environment of their own."""
