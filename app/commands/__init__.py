"""One module a command; `lagrules.cli` finds them by name."""
