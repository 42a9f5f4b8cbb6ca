"""One module per command. Each has `HELP`, `add_arguments(parser)` and `main(arguments, console)`."""
