"""What commands share: options, tables, notes and progress."""
