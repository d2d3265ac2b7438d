"""The rules of Lull. Pure: bytes in, values out, with no tasks, files, clock or randomness."""
