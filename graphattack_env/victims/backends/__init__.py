"""How a query is answered. One backend a file; `compiled` holds the kernels behind them."""
