"""The `pretrain` verb, which trains one run or a whole experiment."""
