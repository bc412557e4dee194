"""The rules worth reading, and the forecasts they give. Start at `select`.

- What holds when: `clock`, `items`, `window`, `strata`, `precursors`, `history`.
- Choosing on the `settled` part: within the `scope`, `candidates` are grown (`growth`) and judged (`outcomes`,
  `persistence`, `evidence`), and those of enough `significance` are thinned `stepwise`.
- At every tick: `counting` and `ranking`.
- Forecasts: `terms`, `logistic`, `forecaster` and `backtest`.
"""
