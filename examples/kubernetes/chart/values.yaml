workers: 1
