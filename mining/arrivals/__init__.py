"""Arrival rules, which are the default selection of all three methods. docs/statistics.md has the method.

- The definitions: `changes` says when a sensor is clear and when it arrives, and `counting` counts any given rule.
- What is tried: `scope`. What a method must know of it: `tallies`, by the `slots` of the day.
- Which rules are kept: `choosing`, by their `significance` and `direction`. Given events, `growth` adds items.
"""
