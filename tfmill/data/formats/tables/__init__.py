"""Tables that name files, however a spreadsheet or a script saved them.

`search` picks the files that may be tables. `loading` reads each into `Sheet`s of text, and `structure` finds a sheet's
header and file column, which makes it a `Table`. A table's rows become `Entry`s, and `joining` turns those into items.
"""
