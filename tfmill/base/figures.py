from tfmill.base import number_format

Z = number_format.Z_95  # RENAME
wilson = number_format.wilson_interval  # RENAME
decimals = number_format.decimals  # RENAME
rounded = number_format.score  # RENAME
share = number_format.fraction  # RENAME
with_interval = number_format.with_interval  # RENAME
apart = number_format.decimals_to_distinguish  # RENAME
significant = number_format.significant  # RENAME
