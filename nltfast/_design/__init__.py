"""The matrix Z that never exists, and the passes that apply it to the rows."""
