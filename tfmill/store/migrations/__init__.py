"""The one place that knows what earlier releases stored.

`documents` has a function for each JSON format, which `Stored.from_dict` calls before it validates. `work_folders`
knows where earlier releases put things, and `recipes` how a recipe may be encoded. They work on plain dicts and
paths, and change no stored file.

Two releases have stored data: the first (commit 843ede0) and the second (commit cb522b7). Keys were added without a new
format number, since a reader keeps the keys that it does not know. So a function goes by the keys that it finds, and
leaves today's documents as they are. Raise a type's `FORMAT` only if an earlier release would misread the new file.

To add a field to a stored type, give it no default unless today's code leaves it out too. Give its value in old files
here. tests/store/test_old_releases.py opens what both releases wrote.
"""
