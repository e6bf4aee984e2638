"""Names in a file with `environments`, where each stage and root is led by its environment: `staging/apps`."""

PLACEHOLDER = "${environment}"


def qualified(environment: str, name: str) -> str:
    """Returns what a stage or a root is called in an environment. The top-level root is called like the environment."""
    return "/".join(filter(None, (environment, name)))


def bare(environment: str, name: str) -> str:
    """Returns a stage's name as the stages file writes it."""
    return name.removeprefix(f"{environment}/") if environment else name


def leading(name: str) -> str:
    """Returns the part of a name that would be its environment."""
    return name.partition("/")[0]
