"""Running a model in a child process, the arrays to feed it, and judging what comes out."""
