"""The rules of Lull, as pure functions: they use no tasks, files, clock or randomness."""
