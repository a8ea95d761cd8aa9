"""One reader per file format. A reader says what a file holds, and not what it means."""
