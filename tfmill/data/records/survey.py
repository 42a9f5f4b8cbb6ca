from tfmill.data.records import planning

OtherData = planning.UnrelatedData  # RENAME
Survey = planning.ConversionPlan  # RENAME
