"""Nucleus detectors, classes and grading rules that users teach."""
