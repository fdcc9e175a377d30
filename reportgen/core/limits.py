"""Sizes past which input is refused. docs/limits.md lists them for users."""

SPEC_BYTES = 500_000
SPEC_DEPTH = 30
SPEC_VALUES = 50_000  # after YAML aliases are expanded
EXPRESSION_LENGTH = 20_000
EXPRESSION_DEPTH = 50
DERIVED_COLUMNS = 200
DERIVED_DEPTH = 50  # in a chain, each computed from the last
GRID_POINTS = 1_000
LEVELS = 1_000
SEGMENTS = 200  # of one `by`, periods included
INSTANCES = 2_000
GRADES = 50
REASONS = 12
BUDGET = 1_000_000_000
EXACT_PLAYERS = 22  # that differ between the instance and one background row
EXACT_MODEL_ROWS = 2_000_000_000  # for one explanation
LOGO_BYTES = 2_000_000
SECTION_BYTES = 500_000
