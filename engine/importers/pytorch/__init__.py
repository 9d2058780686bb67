"""PyTorch's graphs as programs.

`reading` writes a graph down as a `Listing` of plain data, and `steps` makes a program of that with the lowerings in
`ops`. So a model runs without PyTorch, which is imported only to read a graph (`reading`, `decompositions`,
`tracing`, `exported`) and by `torch.compile`'s backend (`backend`, `compiled`, `resident`).
"""
