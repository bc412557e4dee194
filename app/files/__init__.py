"""The one reader of tables and readings."""
