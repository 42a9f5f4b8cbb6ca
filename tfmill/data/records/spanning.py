from tfmill.data.records import span_conversion

convert_and_account = span_conversion.convert_uncached  # RENAME
