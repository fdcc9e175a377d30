"""Walks over parsed JSON."""


def json_paths(node, path=()):
    """The path to every value below a dict or a list, each with the dict or list that holds it."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield (*path, key), node
        if isinstance(node[key], dict | list):
            yield from json_paths(node[key], (*path, key))
