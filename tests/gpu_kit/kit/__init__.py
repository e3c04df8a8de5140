"""The GPU kit. Its first process uses only the standard library, and each step is another."""
