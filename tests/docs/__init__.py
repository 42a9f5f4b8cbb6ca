"""Runs the commands and code that README.md and docs/*.md show.

A page's blocks run from top to bottom, in a fresh folder, with tiny training settings added. The folder holds:

    photos/                 a folder for each of the classes cat and dog; other-photos/ is a second sample of them
    tfmill-work/photos/     a finished `tfmill run photos/`, which pushed version 1
    new.jpg, cat.jpg        images to predict; new/ and incoming/ are folders of them
    parts/                  images with labels.csv, whose columns are path, label, split and camera (north, south)
    daily/                  the spans 2026-12-01 and 2027-01-01, with files such as 2026-12-01/cat/17.png
    and each task's data, which `samples.py` lists.

Every fenced block names its language:

    sh          each line runs, and must exit with 0. `tfmill serve` runs until the page ends, on a free port that
                takes the place of localhost:8501 in later lines.
    python      runs, sharing its variables with the page's later blocks.
    toml        is loaded as a recipe (with data.path added, if it has none).
    json        must parse. `text` and `csv` are output or data, and nothing is done with them.

HTML comments on the lines straight above a block change that:

    <!-- not run: needs a GPU -->       for what cannot run in a test. Each `tfmill` command is still parsed and its
                                        --set values are checked, Python is compiled, and a recipe is loaded.
    <!-- not a recipe: pyproject.toml --> for other TOML, which need only parse.
    <!-- file: parts.toml -->           saves the block under that name, for later blocks. Python is saved, not run.
    <!-- setup: tfmill run parts/ -->   runs a line of shell first, which the reader does not see.
    <!-- exit: 3 -->                    the block's last line must exit with this status.

In `inline code`, commands that have a --set are parsed and checked too, and each recipe key must exist.
A run that trains takes a few seconds.
"""
