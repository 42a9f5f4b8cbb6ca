site_name: tfmill
site_description: From raw files to a checked, pushed SavedModel, through a real TFX pipeline.
theme:
  name: readthedocs
  highlightjs: false  # it is loaded from another host
exclude_docs: tools/

markdown_extensions:
  - toc:
      permalink: true

# With --strict, each warning fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Getting started:
      - Overview: index.md
      - install.md
      - Tutorial: tutorial.md
      - troubleshooting.md
  - Tasks:
      - classification.md
      - multilabel.md
      - regression.md
      - detection.md
      - segmentation.md
      - anomaly.md
      - restoration.md
      - audio.md
      - speech.md
  - Data:
      - data.md
      - tables.md
      - formats.md
      - arrays.md
      - health.md
      - schema.md
  - Training:
      - recipes.md
      - training.md
      - pretrained.md
      - engine.md
      - tuning.md
      - gate.md
      - pipeline.md
  - Using a model:
      - serving.md
      - server.md
      - exports.md
      - batch-scoring.md
      - python.md
      - inspect.md
  - In production:
      - retraining.md
      - versions.md
      - lineage.md
      - secrets.md
      - scaling.md
      - beam.md
      - buckets.md
      - cloud.md
  - Extending:
      - tfx.md
      - plugins.md
      - architecture.md
  - Reference:
      - reference-commands.md
      - reference-keys.md
      - reference-api.md
      - benchmarks.md
