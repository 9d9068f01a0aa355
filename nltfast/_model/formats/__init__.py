"""What is stored, as a JSON header and arrays, in files and pickles alike.

Only today's versions are known here; `migrations` has the others. See docs/file-formats.md.
"""
