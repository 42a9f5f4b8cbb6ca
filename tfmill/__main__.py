from tfmill.cli import entry

entry()
