"""One table of every format, codec, field type and transform, against the best plain Python."""
