"""How a global batch is divided among ranks, and a rank's share among micro-batches."""


def even_slice(count: int, index: int, n_slices: int) -> range:
    """Slice `index` of `count` items that are divided into `n_slices` slices of nearly equal length."""
    return range(index * count // n_slices, (index + 1) * count // n_slices)


def even_slices(count: int, n_slices: int) -> list[range]:
    return [even_slice(count, index, n_slices) for index in range(n_slices)]
