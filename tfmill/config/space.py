from tfmill.config import search_space

Plain = search_space.Scalar  # RENAME
Range = search_space.Range  # RENAME
Space = search_space.Space  # RENAME
of = search_space.parse  # RENAME
written = search_space.encode  # RENAME
read = search_space.decode  # RENAME
shown = search_space.describe  # RENAME
holds = search_space.contains  # RENAME
