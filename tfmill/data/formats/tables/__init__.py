"""Tables that name files, however a spreadsheet or a script saved them."""
