"""What the named formats share. Nothing here imports one of them.

`documents` finds and parses annotation files, and `paths` compares the paths in them. A format that marks objects lists
`annotated.AnnotatedImage`s, of which `assembling` makes the scan. `plain_readings` says when class folders, a table or
mask files count instead, and `split_lists` settles the splits.
"""
