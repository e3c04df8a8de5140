"""Exact resumes for loaders whose order comes from a sampler or whose trainer is Lightning."""
