from tfmill.data.records import ingestion

ingest = ingestion.ingest  # RENAME
adopt = ingestion.adopt  # RENAME
