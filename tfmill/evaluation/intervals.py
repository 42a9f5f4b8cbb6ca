from tfmill.evaluation import statistics

measured = statistics.measure_with_intervals  # RENAME
