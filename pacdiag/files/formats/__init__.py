"""One reader per file format. A reader says what a file holds, and not what it means.

`registry` lists the formats. Each reader returns an `ArrayFile` or a `Table`.
"""
