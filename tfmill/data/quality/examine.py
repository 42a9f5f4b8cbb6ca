from tfmill.data.quality import health_checks, leakage

examine = health_checks.check  # RENAME
enforce = health_checks.enforce  # RENAME
near_leaks = leakage.near_duplicate_digests  # RENAME
